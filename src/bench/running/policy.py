"""What follows each way in which a call can end. docs/weekend.md shows this table."""

from typing import Literal, NamedTuple

from bench.agents.protocol import FaultKind
from bench.store.records import Ending


class Policy(NamedTuple):
    action: Literal["score", "retry", "skip", "pause", "stop"]
    meaning: str
    fix: str = ""
    dooms_all: bool = False  # so calls under way aren't waited for
    attempts: int = 1  # in one sitting; after them the result is missing


NO_JUDGEMENT = ("unusable_reply", "judge_cut_off", "judge_refused")  # a later sitting would only pay for the same

POLICIES: dict[Ending | FaultKind, Policy] = {
    "completed": Policy("score", "the agent finished"),
    "turn_cap": Policy("score", "it reached the cap on model calls"),
    "time_cap": Policy("score", "it reached the time cap"),
    "output_cap": Policy("score", "it reached the cap on output"),
    "context_full": Policy("score", "it filled the context window"),
    "refused": Policy("score", "the model refused"),
    "empty": Policy("score", "the model said nothing"),
    "agent_error": Policy("score", "Harbor's agent exited with an error after working"),
    "rate_limit": Policy("retry", "the API is rate-limiting", attempts=6),
    "outage": Policy("retry", "the API or the agent failed", attempts=4),
    "unusable_reply": Policy("retry", "the judge's reply was unusable", attempts=3),
    "judge_cut_off": Policy("skip", "the judge's reply was cut off"),
    "judge_refused": Policy("skip", "the judge refused"),
    "rejected": Policy("skip", "the request was rejected"),
    "usage_limit": Policy("pause", "the subscription's limit was reached"),
    "credential": Policy("stop", "the credential was refused", "Check the key, or log in again.", True),
    "billing": Policy(
        "stop", "the account has no credit", "Add credit, or unset the API key to use a subscription.", True
    ),
    "spend_limit": Policy(
        "stop",
        "the account's spend limit was reached",
        "Raise that limit with your provider, or wait until it resets.",
        True,
    ),
    "over_budget": Policy("stop", "the budget stopped a run"),
    "unknown_model": Policy("stop", "the model is unknown", "Check `model` and `base_url` in the experiment.", True),
    "wrong_load": Policy("stop", "the wrong configuration loaded"),
    "set_up": Policy("stop", "a run couldn't be set up"),
}
