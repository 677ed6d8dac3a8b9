"""List prices, for calls whose cost Claude Code doesn't report. A test keeps them equal to Claude Code's own."""

import re
from collections.abc import Sequence
from itertools import pairwise

from bench.experiment.schema.fields import Price
from bench.store.records import Tokens, Transcript

DOLLARS_PER_MILLION = {
    "claude-haiku-4-5": (1, 5),
    "claude-haiku-5-5": (0.1, 0.5),
    "claude-sonnet-4-5": (3, 15),
    "claude-sonnet-4-6": (3, 15),
    "claude-sonnet-5": (2, 10),
    "claude-sonnet-5-5": (2, 10),
    "claude-sonnet-5-6": (2, 10),
    "claude-opus-4-5": (5, 25),
    "claude-opus-4-6": (5, 25),
    "claude-opus-4-7": (5, 25),
    "claude-opus-4-8": (5, 25),
    "claude-opus-5": (5, 25),
    "claude-opus-5-5": (4, 20),
    "claude-opus-5-6": (4, 20),
    "claude-fable-5": (10, 50),
    "claude-fable-5-1": (10, 50),
    "claude-fable-5-2": (8, 40),
}
CACHE_READ, CACHE_WRITE = 0.1, 1.25  # as multiples of the input price
CHEAPER_CACHE_READS = {
    **dict.fromkeys(("claude-sonnet-5-5", "claude-sonnet-5-6", "claude-opus-5-5", "claude-opus-5-6"), 0.05),
    **dict.fromkeys(("claude-fable-5-1", "claude-fable-5-2"), 0.025),
}
LONG_PROMPTS = {"claude-haiku-5-5": (100_000, 5)}  # above so many tokens, a call costs so many times as much


def cost_of(tokens: Tokens, model: str, own: Price | None) -> float | None:
    """At the rates for short prompts."""
    name = "" if own else _undated(model)
    if (price := (own.input, own.output) if own else DOLLARS_PER_MILLION.get(name)) is None:
        return None
    cached = CHEAPER_CACHE_READS.get(name, CACHE_READ) * tokens.cache_read + CACHE_WRITE * tokens.cache_write
    return ((tokens.input + cached) * price[0] + tokens.output * price[1]) / 1e6


def cost_of_calls(totals: Sequence[Tokens], model: str, own: Price | None) -> float | None:
    """From the running totals before the first call and after each."""
    (long, times), cost = LONG_PROMPTS.get("" if own else _undated(model), (0, 1)), 0.0
    for before, after in pairwise(totals):
        call = Tokens(**{name: number - getattr(before, name) for name, number in after})
        if (short := cost_of(call, model, own)) is None:
            return None
        cost += short * (times if call.sent > long else 1)
    return cost


def _undated(model: str) -> str:
    return re.sub(r"-\d{8}$", "", model)


def fill_in_cost(transcript: Transcript, price: Price | None) -> None:
    """For an agent that may report its own. The experiment's `price` outranks that."""
    if (price or transcript.cost_usd is None) and transcript.tokens != Tokens():
        transcript.cost_usd = cost_of(transcript.tokens, transcript.model, price)
