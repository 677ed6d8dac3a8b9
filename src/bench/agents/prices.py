"""List prices, for calls whose cost Claude Code doesn't report. A test keeps them equal to Claude Code's own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from bench.experiment.schema.fields import Price
from bench.store.records import Tokens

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
CACHE_READ, CACHE_WRITE, HOUR_CACHE_WRITE = 0.1, 1.25, 2  # as multiples of the input price
DOLLARS_PER_SEARCH = 0.01
CHEAPER_CACHE_READS = {
    **dict.fromkeys(("claude-sonnet-5-5", "claude-sonnet-5-6", "claude-opus-5-5", "claude-opus-5-6"), 0.05),
    **dict.fromkeys(("claude-fable-5-1", "claude-fable-5-2"), 0.025),
}
LONG_PROMPTS = {"claude-haiku-5-5": (100_000, 5)}  # above so many tokens, a call costs so many times as much


@dataclass(frozen=True)
class Extras:
    """What is billed apart from the counts in `Tokens`."""

    hour_cache_writes: int = 0  # those of the cache writes that last an hour
    searches: int = 0


NO_EXTRAS = Extras()


def has_price(model: str, own: Price | None) -> bool:
    return own is not None or _undated(model) in DOLLARS_PER_MILLION


def cost_of(tokens: Tokens, model: str, own: Price | None, extras: Extras = NO_EXTRAS) -> float | None:
    """Price tokens at the rates for short prompts. None if the model has no price."""
    if not has_price(model, own):
        return None
    input_rate, output_rate = (own.input, own.output) if own else DOLLARS_PER_MILLION[_undated(model)]
    read_rate = input_rate * CHEAPER_CACHE_READS.get(_listed_name(model), CACHE_READ)
    write_rate = input_rate * CACHE_WRITE
    if own and own.cache_read is not None:
        read_rate = own.cache_read
    if own and own.cache_write is not None:
        write_rate = own.cache_write
    per_million = (
        tokens.input * input_rate
        + tokens.output * output_rate
        + tokens.cache_read * read_rate
        + (tokens.cache_write - extras.hour_cache_writes) * write_rate
        + extras.hour_cache_writes * write_rate * HOUR_CACHE_WRITE / CACHE_WRITE
    )
    return per_million / 1e6 + extras.searches * DOLLARS_PER_SEARCH


def cost_of_calls(totals: Sequence[Tokens], model: str, own: Price | None) -> float | None:
    """Price each call by its length, from the running totals before the first call and after each."""
    long, times = LONG_PROMPTS.get(_listed_name(model), (0, 1))
    cost = 0.0
    for before, after in pairwise(totals):
        call = Tokens(**{name: number - getattr(before, name) for name, number in after})
        short = cost_of(call, model, own)
        if short is None:
            return None
        cost += short * (times if call.sent > long else 1)
    return cost


def run_cost(
    reported: float | None, tokens: Tokens, model: str, own: Price | None, extras: Extras = NO_EXTRAS
) -> float | None:
    """Return a run's cost at the experiment's price, given the cost at list prices that its agent may report.

    Totals don't show which calls were long or went to another model. The agent's figure does, so it is scaled.
    """
    if tokens == Tokens() or (reported is not None and own is None):
        return reported
    without_searches = replace(extras, searches=0)
    at_own_price = cost_of(tokens, model, own, without_searches)
    at_list_price = cost_of(tokens, _listed_name(model), None, without_searches)
    if not reported or not at_list_price or at_own_price is None:
        return cost_of(tokens, model, own, extras)
    searches = extras.searches * DOLLARS_PER_SEARCH
    return (reported - searches) * at_own_price / at_list_price + searches


def _undated(model: str) -> str:
    return re.sub(r"-\d{8}$", "", model)


def _listed_name(model: str) -> str:
    """Find the table's name inside a provider's, such as us.anthropic.claude-haiku-4-5-20251001-v1:0."""
    found = re.search(r"claude-[a-z]+-\d(-\d(?!\d))?", model)
    return found[0] if found else model
