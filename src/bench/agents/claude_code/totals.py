"""A run's tokens and cost, from Claude Code's running totals. They cover subagents, but start again at /clear."""

from typing import Any

from bench.agents.prices import Extras, run_cost
from bench.experiment.schema.fields import Price
from bench.store.records import Tokens


class Totals:
    def __init__(self, price: Price | None) -> None:
        self.price = price
        self._cleared: list[dict[str, Any]] = []  # one entry for each model of each conversation
        self._current: list[dict[str, Any]] = []

    def update(self, model_usage: dict[str, Any] | None) -> None:
        self._current = list((model_usage or {}).values())

    def carry_over(self) -> None:
        """Keep the totals so far, which Claude Code has just set back to zero."""
        self._cleared += self._current
        self._current = []

    def _sum(self, name: str) -> Any:
        return sum(entry.get(name, 0) for entry in (*self._cleared, *self._current))

    @property
    def tokens(self) -> Tokens:
        return Tokens(
            input=self._sum("inputTokens"),
            output=self._sum("outputTokens"),
            cache_read=self._sum("cacheReadInputTokens"),
            cache_write=self._sum("cacheCreationInputTokens"),
        )

    def cost(self, model: str) -> float | None:
        """Return the cost in dollars, or None if some model has no price."""
        extras = Extras(self._sum("cacheCreationEphemeral1hInputTokens"), self._sum("webSearchRequests"))
        is_guess = any(entry.get("costBasis") == "unknown" for entry in (*self._cleared, *self._current))
        if is_guess and not self.price:
            return None
        reported = None if is_guess else self._sum("costUSD")  # a guess uses some other model's price
        return run_cost(reported, self.tokens, model, self.price, extras)
