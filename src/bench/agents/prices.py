"""What tokens cost, at list prices or at the experiment's own `price`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from bench.agents.list_prices import Rates, claude_name, list_rates
from bench.experiment.schema.fields import Price
from bench.store.records import Tokens

# Anthropic's usual rates, as multiples of the input price. They serve where a `price` and the list both give none.
CACHE_READ = 0.1
CACHE_WRITE = 1.25
HOUR_CACHE_WRITE = 2
DOLLARS_PER_SEARCH = 0.01


@dataclass(frozen=True)
class Extras:
    """What is billed apart from the counts in `Tokens`."""

    hour_cache_writes: int = 0  # those of the cache writes that last an hour
    searches: int = 0


NO_EXTRAS = Extras()


def has_price(model: str, own: Price | None, base_url: str | None = None) -> bool:
    return own is not None or list_rates(model, base_url) is not None


def is_free(own: Price | None) -> bool:
    return own is not None and not (own.input or own.output or own.cache_read or own.cache_write)


def cost_of(
    tokens: Tokens, model: str, own: Price | None, extras: Extras = NO_EXTRAS, base_url: str | None = None
) -> float | None:
    """Price tokens at the rates for short prompts. None if the model has no price."""
    rates = _rates(model, own, base_url, prompt_tokens=0)
    return _cost(tokens, rates, extras) if rates else None


def cost_of_calls(totals: Sequence[Tokens], model: str, own: Price | None, base_url: str | None = None) -> float | None:
    """Price each call by its length, from the running totals before the first call and after each."""
    cost = 0.0
    for before, after in pairwise(totals):
        call = Tokens(**{name: count - getattr(before, name) for name, count in after})
        rates = _rates(model, own, base_url, call.sent)
        if rates is None:
            return None
        cost += _cost(call, rates, NO_EXTRAS)
    return cost


def run_cost(
    reported: float | None, tokens: Tokens, model: str, own: Price | None, extras: Extras = NO_EXTRAS
) -> float | None:
    """Return a run's cost at the experiment's price, given the cost at list prices that its agent may report.

    Totals don't show which calls were long or went to another model. Claude Code's figure does, so it is scaled.
    """
    if tokens == Tokens() or (reported is not None and own is None):
        return reported
    name = claude_name(model)
    if reported and name:
        without_searches = replace(extras, searches=0)
        at_own_price = cost_of(tokens, model, own, without_searches)
        at_list_price = cost_of(tokens, name, None, without_searches)
        if at_list_price and at_own_price is not None:
            searches = extras.searches * DOLLARS_PER_SEARCH
            return (reported - searches) * at_own_price / at_list_price + searches
    return cost_of(tokens, model, own, extras)


def _cost(tokens: Tokens, rates: Rates, extras: Extras) -> float:
    read_rate = rates.input if rates.cache_read is None else rates.cache_read
    write_rate = rates.input if rates.cache_write is None else rates.cache_write
    per_million = (
        tokens.input * rates.input
        + tokens.output * rates.output
        + tokens.cache_read * read_rate
        + (tokens.cache_write - extras.hour_cache_writes) * write_rate
        + extras.hour_cache_writes * write_rate * HOUR_CACHE_WRITE / CACHE_WRITE
    )
    return per_million / 1e6 + extras.searches * DOLLARS_PER_SEARCH


def _rates(model: str, own: Price | None, base_url: str | None, prompt_tokens: int) -> Rates | None:
    """Choose a call's rates. A `price` keeps the list's discount on cache reads and its surcharge on long prompts."""
    listed = list_rates(model, base_url, prompt_tokens)
    if own is None:
        return listed
    short = list_rates(model, base_url)
    read_share = CACHE_READ
    input_surcharge = 1.0
    output_surcharge = 1.0
    if listed and short and short.input and short.output:
        input_surcharge = listed.input / short.input
        output_surcharge = listed.output / short.output
        if short.cache_read is not None:
            read_share = short.cache_read / short.input
    cache_read = own.input * read_share if own.cache_read is None else own.cache_read
    cache_write = own.input * CACHE_WRITE if own.cache_write is None else own.cache_write
    return Rates(
        input=own.input * input_surcharge,
        output=own.output * output_surcharge,
        cache_read=cache_read * input_surcharge,
        cache_write=cache_write * input_surcharge,
    )
