"""How an agent tells the budget what it has spent, between one model call and the next."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar

from bench.agents.protocol import AgentError

# Given an attempt's cost so far, returns why it may make no further model call, if it may not.
Approval = Callable[[float | None], Awaitable[str | None]]

_APPROVAL: ContextVar[Approval | None] = ContextVar("approval", default=None)


def set_approval(approval: Approval) -> None:
    """Send the reports of the current asyncio task, and of those that it starts, to `approval`."""
    _APPROVAL.set(approval)


class SpendMeter:
    """Reports one attempt's cost to the budget. Outside a pool, it allows everything."""

    def __init__(self) -> None:
        self._approval = _APPROVAL.get()
        self.refusal: str | None = None

    async def report(self, cost_usd: float | None) -> None:
        """Count the attempt's whole cost so far. None says that it has used tokens that have no price."""
        if self._approval:
            self.refusal = await self._approval(cost_usd)

    def check(self) -> None:
        """Raise AgentError if the last report found the budget spent."""
        if self.refusal:
            raise AgentError("over_budget", self.refusal)
