"""One line for each answered judge call: what it cost, and what was cut from the runs that it was shown."""

from pathlib import Path
from typing import Literal

from bench.store.disk import Log
from bench.store.records import Stored

# Words of a reply, names, whole tool calls or words of their results, for blinding; or any part, for length.
Cut = Literal["reply", "name", "tool", "long_tool", "long_run"]


class JudgeCall(Stored):
    id: str  # of its attempt
    key: str
    judge: str
    kind: str  # of its questions
    at: float
    cost_usd: float | None
    cuts: dict[str, list[Cut]]  # by the id of each run, in the order shown


def judge_calls(batch_folder: Path) -> Log[JudgeCall]:
    return Log(batch_folder / "judge-calls.jsonl", JudgeCall)
