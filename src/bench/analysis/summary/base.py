"""What the parts of a summary share."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from bench.store.records import Attempt
from bench.store.spend import Spend


class SummaryModel(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="null", defer_build=True)


class SpendSummary(SummaryModel):
    usd: float | None
    calls_of_unknown_cost: int
    text: str

    @classmethod
    def of(cls, attempts: Iterable[Attempt]) -> "SpendSummary":
        spend = Spend.of(attempts)
        return cls(usd=None if spend.is_unknown else spend.usd, calls_of_unknown_cost=spend.unpriced, text=str(spend))
