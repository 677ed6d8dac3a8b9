"""What bench does after each way in which a call can end. docs/weekend.md shows this table."""

from typing import Literal, NamedTuple

from bench.agents.protocol import FaultKind
from bench.store.records import Ending


class FaultPolicy(NamedTuple):
    action: Literal["score", "retry", "skip", "pause", "stop"]
    meaning: str
    fix: str = ""
    cancels_running: bool = False  # so calls under way aren't waited for
    attempts: int = 1  # in one invocation; after them the result is missing


NO_JUDGEMENT = ("unusable_reply", "judge_cut_off", "judge_refused")  # final: asking again would only cost more

POLICIES: dict[Ending | FaultKind, FaultPolicy] = {
    "completed": FaultPolicy("score", "the agent finished"),
    "turn_cap": FaultPolicy("score", "it reached the cap on model calls"),
    "time_cap": FaultPolicy("score", "it reached the time cap"),
    "output_cap": FaultPolicy("score", "it reached the cap on output"),
    "context_full": FaultPolicy("score", "it filled the context window"),
    "refused": FaultPolicy("score", "the model refused"),
    "empty": FaultPolicy("score", "the model said nothing"),
    "agent_error": FaultPolicy("score", "Harbor's agent exited with an error after working"),
    "rate_limit": FaultPolicy("retry", "the API is rate-limiting", attempts=6),
    "outage": FaultPolicy("retry", "the API or the agent failed", attempts=4),
    "unusable_reply": FaultPolicy("retry", "the judge's reply was unusable", attempts=3),
    "judge_cut_off": FaultPolicy("skip", "the judge's reply was cut off"),
    "judge_refused": FaultPolicy("skip", "the judge refused"),
    "rejected": FaultPolicy("skip", "the request was rejected"),
    "usage_limit": FaultPolicy("pause", "the subscription's limit was reached"),
    "credential": FaultPolicy(
        "stop", "the credential was refused", "Check the key, or log in again.", cancels_running=True
    ),
    "billing": FaultPolicy(
        "stop",
        "the account has no credit",
        "Add credit, or unset the API key to use a subscription.",
        cancels_running=True,
    ),
    "spend_limit": FaultPolicy(
        "stop",
        "the account's spend limit was reached",
        "Raise that limit with your provider, or wait until it resets.",
        cancels_running=True,
    ),
    "over_budget": FaultPolicy("stop", "the budget stopped a run"),
    "unknown_model": FaultPolicy(
        "stop", "the model is unknown", "Check `model` and `base_url` in the experiment.", cancels_running=True
    ),
    "wrong_load": FaultPolicy("stop", "the wrong configuration loaded"),
    "set_up": FaultPolicy("stop", "a run couldn't be set up"),
}
