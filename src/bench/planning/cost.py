"""What a batch will cost: from a pilot if there is one, and otherwise from assumptions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.agents.prices import cost_of
from bench.experiment.model import Experiment, Prompt, Variant
from bench.instructions.markdown import estimated_tokens
from bench.judging.jobs import calls_for
from bench.judging.panel import PendingAnswer, aggregate
from bench.judging.question_set import QuestionSet
from bench.planning.pilot import Pilot
from bench.store.records import Tokens
from bench.store.spend import Spend

# Without a pilot: each turn's model calls, and what each adds.
CALLS_WITHOUT_TOOLS = 1
CALLS_WITH_TOOLS = 2
CALLS_IN_A_WORKSPACE = 8
OUTPUT_TOKENS = 500
TOOL_RESULT_TOKENS = 1500
SECONDS = 12
JUDGE_TOKENS_PER_ANSWER = 70
JUDGE_SECONDS = 6


@dataclass(frozen=True)
class CostEstimate:
    calls: int
    usd: float | None
    seconds: float  # if made one after another
    is_measured: bool


def _calls(variant: Variant, prompt: Prompt) -> int:
    if variant.agent.traits.is_direct or variant.agent.tools == []:
        return CALLS_WITHOUT_TOOLS
    return min(CALLS_IN_A_WORKSPACE if prompt.workspace or prompt.files else CALLS_WITH_TOOLS, prompt.limits.max_turns)


def _assumed_run(variant: Variant, prompt: Prompt, opening_tokens: int) -> tuple[float | None, float]:
    """Guess a run's dollars and seconds. Claude Code caches all that it has sent before, and a direct call doesn't."""
    tokens = Tokens()
    sent = 0
    new = opening_tokens
    calls = _calls(variant, prompt)
    for turn in prompt.turns:
        new += estimated_tokens(turn)
        for call in range(calls):
            tokens.cache_read += sent
            tokens.cache_write += new
            sent += new
            new = OUTPUT_TOKENS if call == calls - 1 else OUTPUT_TOKENS + TOOL_RESULT_TOKENS
    tokens.output = OUTPUT_TOKENS * calls * len(prompt.turns)
    if variant.agent.traits.is_direct:
        tokens = Tokens(input=tokens.sent, output=tokens.output)
    return cost_of(
        tokens, variant.agent.model, variant.agent.price, base_url=variant.agent.base_url
    ), SECONDS * calls * len(prompt.turns)


def estimate_runs(
    experiment: Experiment, runs: Mapping[tuple[str, str], int], opening_tokens: Mapping[str, int], pilot: Pilot | None
) -> CostEstimate:
    """Estimate the runs, which are counted by variant and prompt."""
    measured = {name: pilot and pilot.per_turn(variant) for name, variant in experiment.variants.items()}
    spend = Spend()
    seconds = 0.0
    for (name, prompt_id), number in runs.items():
        prompt = experiment.prompts[prompt_id]
        cost, time = _assumed_run(experiment.variants[name], prompt, opening_tokens[name])
        per_turn = measured[name]
        if per_turn:
            cost = per_turn.usd and per_turn.usd * len(prompt.turns)
            time = per_turn.seconds * len(prompt.turns)
        spend.add(cost and cost * number)
        seconds += time * number
    is_measured = all(measured[name] for name, _ in runs)
    return CostEstimate(sum(runs.values()), None if spend.unpriced else spend.usd, seconds, is_measured)


def estimate_judging(experiment: Experiment, runs: Mapping[tuple[str, str], int], pilot: Pilot | None) -> CostEstimate:
    """Estimate the judge's calls for these runs, without any debate."""
    question_set = QuestionSet.of(experiment)
    scoring = experiment.scoring
    subjects: Counter[tuple[str, int]] = Counter()  # by the prompt, and the number of runs that are shown together
    for (variant, prompt_id), number in runs.items():
        subjects[prompt_id, 1] += number
        if variant != scoring.baseline:
            subjects[prompt_id, 2] += 2 * number  # a pair is judged in both orders

    spend = Spend()
    calls = 0
    is_measured = True
    for (prompt_id, sides), number in (+subjects).items():
        prompt = experiment.prompts[prompt_id]
        replies_shown = sides * _calls(experiment.variants[scoring.baseline], prompt) * len(prompt.turns)
        questions = question_set.items(prompt_id, sides)
        unanswered = [aggregate(question, scoring.judge.members, 0, lambda _: None) for question in questions]
        for call in calls_for([need for result in unanswered for need in result.needs]):
            measured = pilot.judges[call[0].judge.name] if pilot else Spend()
            cost = measured.usd / measured.priced if measured.priced else _assumed_judge_call(call, replies_shown)
            spend.add(cost and cost * number)
            calls += number
            is_measured = is_measured and measured.priced > 0
    return CostEstimate(calls, None if spend.unpriced else spend.usd, calls * JUDGE_SECONDS, is_measured)


def _assumed_judge_call(call: Sequence[PendingAnswer], replies_shown: int) -> float | None:
    agent = call[0].judge.agent
    asked = estimated_tokens(call[0].item.kind.instructions + "".join(need.item.text for need in call))
    tokens = Tokens(input=asked + replies_shown * 2 * OUTPUT_TOKENS, output=JUDGE_TOKENS_PER_ANSWER * len(call))
    return cost_of(tokens, agent.model, agent.price, base_url=agent.base_url)
