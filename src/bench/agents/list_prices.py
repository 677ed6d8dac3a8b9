"""Looking a model up in the price list that ships with `genai-prices`. Nothing is downloaded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

CLAUDE_NAME = re.compile(r"claude-[a-z]+-\d([-.]\d{1,2}(?!\d))?")
BEDROCK_ID = re.compile(r"(^|[./])(anthropic\.claude|amazon\.nova)")
# Models that only their maker sells. An open model's price depends on who hosts it, and that may be the user.
CLOSED_MODELS = {"anthropic": r"claude-", "openai": r"gpt-(?!oss)|o\d", "google": r"gemini-", "x-ai": r"grok-"}
# The list has a higher rate for this one's long prompts. Claude Code has none, and the two must cost a run alike.
FLAT_RATE = "claude-sonnet-4-5"


@dataclass(frozen=True)
class Rates:
    """US dollars per million tokens. None where the list has no separate rate."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


def list_rates(model: str, base_url: str | None = None, prompt_tokens: int = 0) -> Rates | None:
    """Return today's rates for a call with a prompt of that length. None if the model isn't listed."""
    listed = _find_model(model.lower(), base_url)
    if listed is None:
        return None
    if FLAT_RATE in listed.id:
        prompt_tokens = 0
    prices = vars(listed.get_prices(datetime.now(UTC)))
    return Rates(
        input=_rate(prices.get("input_mtok"), prompt_tokens) or 0.0,
        output=_rate(prices.get("output_mtok"), prompt_tokens) or 0.0,
        cache_read=_rate(prices.get("cache_read_mtok"), prompt_tokens),
        cache_write=_rate(prices.get("cache_write_mtok"), prompt_tokens),
    )


def claude_name(model: str) -> str | None:
    """Find Anthropic's own name inside a provider's, such as us.anthropic.claude-haiku-4-5-20251001-v1:0."""
    match = CLAUDE_NAME.search(model)
    return match[0].replace(".", "-") if match else None


def _rate(price: Any, prompt_tokens: int) -> float | None:
    if price is None:
        return None
    rate = getattr(price, "base", price)
    for tier in getattr(price, "tiers", []):
        if prompt_tokens > tier.start:
            rate = tier.price
    return float(rate)


@cache
def _find_model(model: str, base_url: str | None) -> "ModelInfo | None":
    from genai_prices.data import providers  # takes a tenth of a second, and most commands need no price

    by_id = {provider.id: provider for provider in providers}
    hosts = [provider.id for provider in providers if base_url and re.match(provider.api_pattern, base_url)]
    for provider_id, name in _candidates(model, hosts):
        if provider_id in by_id:
            listed = by_id[provider_id].find_model(name, all_providers=providers)
            if listed:
                return listed
    return None


def _candidates(model: str, hosts: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each provider that may list the model, with its name there. The likeliest comes first."""
    prefix, _, unprefixed = model.partition("/")
    last_part = model.rpartition("/")[2]
    if model.startswith("claude-"):
        yield "anthropic", model
    for host in hosts:
        yield host, model
    if BEDROCK_ID.search(model):
        yield "aws", last_part
    if unprefixed and prefix not in CLOSED_MODELS:  # as a gateway writes it, such as groq/llama-3.3-70b-versatile
        yield prefix, unprefixed
    for maker, pattern in CLOSED_MODELS.items():
        if re.match(pattern, last_part):
            yield maker, last_part
    name = claude_name(model)
    if name:
        yield "anthropic", name
