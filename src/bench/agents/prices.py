"""List prices, for calls whose cost Claude Code doesn't report. A test keeps them equal to Claude Code's own."""

import re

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
}
CACHE_READ, CACHE_WRITE = 0.1, 1.25  # as multiples of the input price


def cost_of(tokens: Tokens, model: str, own: Price | None) -> float | None:
    price = (own.input, own.output) if own else DOLLARS_PER_MILLION.get(re.sub(r"-\d{8}$", "", model))
    if price is None:
        return None
    read = tokens.input + CACHE_READ * tokens.cache_read + CACHE_WRITE * tokens.cache_write
    return (read * price[0] + tokens.output * price[1]) / 1e6


def fill_in_cost(transcript: Transcript, price: Price | None) -> None:
    """For an agent that may report its own. The experiment's `price` outranks that."""
    if (price or transcript.cost_usd is None) and transcript.tokens != Tokens():
        transcript.cost_usd = cost_of(transcript.tokens, transcript.model, price)
