"""Scoring a frozen experiment by what its file says now."""

from pathlib import Path

from bench.content.files import Tree, is_under
from bench.content.yaml_reader import validate
from bench.errors import InputError
from bench.experiment.loading.load import load, name_of, open_experiment, read_experiment, spend_limits_of
from bench.experiment.loading.scoring import resolve_metrics, resolve_scoring
from bench.experiment.loading.sources import Sources
from bench.experiment.model import Experiment, Metric, Scoring
from bench.experiment.schema.experiment import ExperimentSpec


def with_live_scoring(frozen: Experiment, names: set[str], *, has_moved: bool) -> Experiment | None:
    """Take the scoring and spend limits from the file. Returns None if the file now holds another experiment.

    `names` are the names that the experiment may have. The result's contents are those of the new hidden tests.
    """
    data, root = read_experiment(frozen.source)
    spec, sources, prompts = open_experiment(data, root, frozen)
    inputs = {name: prompt.input for name, (prompt, _) in prompts.items()}
    unchanged = {name for name, prompt in frozen.prompts.items() if inputs.get(name) == prompt.turns}
    if has_moved and not unchanged:  # it may be someone else's, whose file just had the same name
        return None
    if frozen.ablation:  # its scoring comes from `bench ablate`
        return frozen.model_copy(update={"pacing": spend_limits_of(spec)})
    if name_of(spec, root.file) not in names:
        return None

    live = resolve_scoring(spec, prompts, root, sources)
    update = {
        "scoring": _merged_scoring(frozen, live, set(prompts), unchanged),
        "pacing": spend_limits_of(spec),
        "secrets": frozen.secrets | sources.concealer.found,
        "contents": sources.contents,
    }
    return frozen.model_copy(update=update)


def _merged_scoring(frozen: Experiment, live: Scoring, live_prompts: set[str], same_input: set[str]) -> Scoring:
    """Take the live scoring, but keep the earlier checks and rubric of each prompt whose task has changed."""
    earlier = frozen.scoring
    regraded = {
        name for name in live_prompts & frozen.prompts.keys() if _grading(live, name) != _grading(earlier, name)
    }
    same_task = same_input - _with_another_task(frozen, regraded & same_input)
    checks = {}
    rubrics = {}
    for name in frozen.prompts:
        scoring = live if name in same_task else earlier
        if name in scoring.checks:
            checks[name] = scoring.checks[name]
        if name in scoring.rubrics:
            rubrics[name] = scoring.rubrics[name]
    clusters = {name: cluster for name, cluster in earlier.clusters.items() if name not in live_prompts}
    clusters |= {name: cluster for name, cluster in live.clusters.items() if name in frozen.prompts}
    update = {
        "checks": checks,
        "rubrics": rubrics,
        "clusters": clusters,
        "baseline": live.baseline if live.baseline in frozen.variants else earlier.baseline,
        "outdated": sorted(regraded - same_task),
    }
    return live.model_copy(update=update)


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
    then = frozen.prompts[name]
    now = live.prompts[name]
    if (then.commands, then.env, then.task and then.task.files) != (now.commands, now.env, now.task and now.task.files):
        return False
    if then.start == now.start:
        return True
    # A file that has become a hidden test, or is one no longer, is no change to the task.
    hidden = []
    if then.workspace:
        hidden += frozen.workspaces[then.workspace].withheld
    if now.workspace:
        hidden += live.workspaces[now.workspace].withheld
    return _without(frozen.start_files(then), hidden) == _without(live.start_files(now), hidden)


def _without(tree: Tree, paths: list[str]) -> Tree:
    return {name: file for name, file in tree.items() if not any(is_under(name, path) for path in paths)}
