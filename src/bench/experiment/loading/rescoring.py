"""Scoring a frozen experiment as its file now says."""

from pathlib import Path

from bench.content.files import Tree, is_under
from bench.content.yaml_reader import validate
from bench.errors import InputError
from bench.experiment.loading.load import load, name_of, open_experiment, pacing_of, read_experiment
from bench.experiment.loading.scoring import resolve_metrics, resolve_scoring
from bench.experiment.loading.sources import Sources
from bench.experiment.model import Experiment, Metric, Scoring
from bench.experiment.schema.experiment import ExperimentSpec


def with_live_scoring(frozen: Experiment, names: set[str], *, has_moved: bool) -> Experiment | None:
    """Take the scoring and pacing from the file. None if that now holds another experiment.

    `names` are those that the experiment may go by. The result's contents are those of the new hidden tests.
    """
    data, root = read_experiment(frozen.source)
    spec, sources, prompts = open_experiment(data, root, frozen)
    same = {
        name for name, prompt in frozen.prompts.items() if name in prompts and prompts[name][0].input == prompt.turns
    }
    if has_moved and not same:  # it may be someone else's, whose file just had the same name
        return None
    if frozen.ablation:  # its scoring comes from `bench ablate`
        return frozen.model_copy(update={"pacing": pacing_of(spec)})
    if name_of(spec, root.file) not in names:
        return None

    live, earlier = resolve_scoring(spec, prompts, root, sources), frozen.scoring
    edited = {name for name in frozen.prompts if name in prompts and _grading(live, name) != _grading(earlier, name)}
    same -= _with_another_task(frozen, edited & same)
    scored_by = {name: live if name in same else earlier for name in frozen.prompts}
    scoring = live.model_copy(
        update={
            "checks": {name: one.checks[name] for name, one in scored_by.items() if name in one.checks},
            "rubrics": {name: one.rubrics[name] for name, one in scored_by.items() if name in one.rubrics},
            "clusters": {name: cluster for name, cluster in earlier.clusters.items() if name not in prompts}
            | {name: cluster for name, cluster in live.clusters.items() if name in frozen.prompts},
            "baseline": live.baseline if live.baseline in frozen.variants else earlier.baseline,
            "outdated": sorted(edited - same),
        }
    )
    secrets = frozen.secrets | sources.concealer.found
    update = {"scoring": scoring, "pacing": pacing_of(spec), "secrets": secrets, "contents": sources.contents}
    return frozen.model_copy(update=update)


def live_metrics(file: Path) -> dict[str, Metric]:
    """Load only the metrics of an experiment's file."""
    data, root = read_experiment(file)
    return resolve_metrics(validate(ExperimentSpec, data, root), root, Sources(root.file))


def _grading(scoring: Scoring, prompt: str) -> object:
    return [check.fingerprint for check in scoring.checks.get(prompt, ())], scoring.rubrics.get(prompt)


def _with_another_task(frozen: Experiment, names: set[str]) -> set[str]:
    """Find the prompts that no longer start as their runs did. Their new checks may expect another answer."""
    if not names:
        return set()
    try:
        live = load(frozen.source, earlier=frozen)
    except InputError:  # then nothing shows that the task is the same
        return names
    return {name for name in names if not _is_same_task(name, frozen, live)}


def _is_same_task(name: str, frozen: Experiment, live: Experiment) -> bool:
    then, now = frozen.prompts[name], live.prompts[name]
    if (then.setup, then.env, then.task and then.task.files) != (now.setup, now.env, now.task and now.task.files):
        return False
    if then.start == now.start:
        return True
    # A file that has become a hidden test, or is one no longer, is no change to the task.
    hidden = frozen.workspaces[then.workspace].withheld if then.workspace else []
    hidden = hidden + (live.workspaces[now.workspace].withheld if now.workspace else [])
    return _without(frozen.start_files(then), hidden) == _without(live.start_files(now), hidden)


def _without(tree: Tree, paths: list[str]) -> Tree:
    return {name: file for name, file in tree.items() if not any(is_under(name, path) for path in paths)}
