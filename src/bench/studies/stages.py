"""Batches that decide as they go. A sequential one takes its looks, and an ablation goes on to its confirmation."""

from collections import Counter

from bench.errors import InputError, Stopped
from bench.experiment.ablation import with_confirmation
from bench.experiment.model import PRUNED, WHOLE, Experiment
from bench.experiment.plan import Slot, plan
from bench.running.job import Observer
from bench.store.batch import Batch
from bench.studies.briefing import ASK_ABOVE_RUNS
from bench.words import count, listing

SITTINGS_TO_GIVE_UP = 2


def is_staged(experiment: Experiment) -> bool:
    return experiment.stopping == "sequential" or experiment.ablation is not None


def needs_judge(experiment: Experiment) -> bool:
    scoring = experiment.scoring
    if experiment.ablation:
        return scoring.judge.compliance
    return experiment.stopping == "sequential" and (scoring.primary or "").startswith("judge.")


def due(batch: Batch) -> list[Slot]:
    """The runs that come before the next decision, finished or not."""
    if batch.experiment.stopping != "sequential":
        return batch.plan
    from bench.analysis.stopping import Looks  # as below, this loads pandas, which other batches do without

    prompts = set(Looks(batch).prompts_due)
    return [slot for slot in batch.plan if slot.prompt in prompts]


def refuse_another_question(batch: Batch, experiment: Experiment) -> None:
    """Looks that were taken for one question don't hold for another."""
    if first := next(iter(batch.decisions), None):
        from bench.analysis.looks import definition
        from bench.judging.questionnaire import Questionnaire

        scoring = experiment.scoring
        meaning = definition(scoring.primary, Questionnaire.of(experiment))
        if (first.primary, first.baseline) != (meaning, scoring.baseline):
            raise InputError(
                f"the primary metric, the clusters or the baseline changed after {batch.id}'s first look. "
                "Put it back, or use --new."
            )


def advance(batch: Batch, observer: Observer) -> bool:
    """Take the next decision if its runs are in, or have failed in two sittings. Returns whether it took one."""
    if not is_staged(experiment := batch.experiment):
        return False
    given_up = Counter(one.key for one in batch.attempts() if one.kind == "run" and one.gave_up)
    slots, finished = due(batch), batch.finished_keys()
    missing = [slot.key for slot in slots if slot.key not in finished]
    if any(given_up[key] < SITTINGS_TO_GIVE_UP for key in missing) or 2 * len(missing) > len(slots):
        return False
    return _confirm(batch, missing, observer) if experiment.ablation else _look(batch, missing, observer)


def _look(batch: Batch, missing: list[str], observer: Observer) -> bool:
    from bench.analysis.aims import Aims
    from bench.analysis.batch_scores import Scorer
    from bench.analysis.columns import Columns
    from bench.analysis.looks import definition
    from bench.analysis.stopping import Looks
    from bench.analysis.table import score_table

    looks, scoring = Looks(batch), batch.scoring
    if looks.is_over:
        return False
    assert scoring.primary
    scorer = Scorer(batch)
    columns = Columns(score_table(scores for _, scores in scorer), scoring.baseline, Aims.of(scoring), scorer.started())
    scorer.require_every_score()
    if needs_judge(batch.experiment) and scoring.primary not in columns.metrics and scorer.casebook.judges:
        raise Stopped(
            f"no run has a score for {scoring.primary}, so there is nothing to look at. Choose a judge that works."
        )
    batch.decide(
        decision := looks.take(columns, scoring.primary, definition(scoring.primary, scorer.casebook), missing)
    )
    words = {
        "real": "differs",
        "futile": "stops, with little prospect",
        "open": "goes on",
        "final": "shows no clear effect",
    }
    outcomes = listing((f"{name} {words[outcome]}" for name, outcome in decision.outcomes.items()), 10, "; ")
    position = f"Look {len(looks.decisions) + 1} of {len(looks.design.sizes)}"
    observer.say(f"{position}, after {count(decision.prompts, 'prompt')}: {outcomes}.")
    return True


def _confirm(batch: Batch, missing: list[str], observer: Observer) -> bool:
    from bench.analysis.batch_scores import Scorer
    from bench.analysis.screening import Screening

    experiment = batch.experiment
    assert experiment.ablation
    if missing:
        ablation = experiment.ablation.model_copy(update={"given_up": experiment.ablation.given_up + missing})
        batch.freeze(smaller := experiment.model_copy(update={"ablation": ablation}), plan(smaller, batch.full_plan))
        return True
    if experiment.ablation.confirmation:
        return False
    scorer = Scorer(batch)
    proposal = Screening(scorer).proposal()
    scorer.require_every_score()
    if not proposal:
        return False
    extended = with_confirmation(experiment, proposal)
    batch.freeze(extended, slots := plan(extended, batch.full_plan))
    runs = sum(slot.variant in (WHOLE, PRUNED) for slot in slots)
    needless = f"{count(len(proposal.dropped), experiment.ablation.by)} may be needless"
    observer.say(f"{needless}. Confirming that takes {count(runs, 'fresh run')}.")
    if runs > ASK_ABOVE_RUNS and not observer.confirm(f"Start {count(runs, 'run')}?"):
        raise Stopped("the confirmation wasn't started.")
    return True
