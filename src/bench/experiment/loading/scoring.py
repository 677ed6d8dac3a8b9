"""The part of an experiment that says how to score it: metrics, checks, setpoints and the judge."""

import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.content.files import fingerprint, read_text
from bench.content.yaml_reader import SourceLocation, read_document, validate
from bench.errors import InputError
from bench.experiment.builtins import is_identifier, require_tool
from bench.experiment.loading.judge import judged_metrics, resolve_judge, resolve_rubrics
from bench.experiment.loading.prompts import PromptSpecs
from bench.experiment.loading.sources import Sources
from bench.experiment.loading.variants.factors import cells_of
from bench.experiment.metric_info import DRIFT, METRICS, PASSED, PER_TURN, info_of
from bench.experiment.model import Check, LoadedFunction, Metric, Scoring, Setpoints
from bench.experiment.schema.experiment import CheckSpec, Condition, ExperimentSpec, Measured, MetricSpec, SetpointsSpec
from bench.text import short_path, suggestion


def resolve_scoring(spec: ExperimentSpec, prompts: PromptSpecs, root: SourceLocation, sources: Sources) -> Scoring:
    cells = cells_of(spec, root)
    baseline = next((name for name, cell in cells.items() if spec.baseline in (None, name, cell.base)), None)
    if baseline is None:
        fix = suggestion(spec.baseline or "", cells)
        raise (root / "baseline").error(f"there is no variant {spec.baseline!r}. {fix}")
    metrics = resolve_metrics(spec, root, sources)
    checks: dict[str, list[Check]] = {}
    for name, (prompt, location) in prompts.items():
        for index, check in enumerate(prompt.checks):
            checks.setdefault(name, []).append(_check(check, location / "checks" / index, sources))
    judge = resolve_judge(spec, root / "judge")
    rubrics = resolve_rubrics(spec, prompts, root, judge, sources)
    scoring = Scoring(
        baseline=baseline,
        primary=spec.primary,
        headline=spec.headline,
        goals=spec.goals,
        margins=spec.margins,
        metrics=metrics,
        checks=checks,
        rubrics=rubrics,
        clusters={name: prompt.cluster for name, (prompt, _) in prompts.items() if prompt.cluster},
        judge=judge,
    )
    known = metric_names(scoring, any(len(prompt.input) > 1 for prompt, _ in prompts.values()))

    def require(metric: str, location: SourceLocation) -> None:
        is_from_harbor = spec.agent.kind == "harbor" and (metric == PASSED or info_of(metric).source == "reward")
        if metric not in known and not is_from_harbor:
            fix = "Give a prompt some `checks`." if metric == PASSED else suggestion(metric, known)
            raise location.error(f"there is no metric {metric!r}. {fix}")

    if spec.primary is not None:
        require(spec.primary, root / "primary")
    if spec.primary and spec.headline:
        raise (root / "headline").error("a `headline` takes the place of `primary`. Remove one of them.")
    for index, name in enumerate(spec.headline):
        require(name, root / "headline" / index)
    for key, names in (("goals", spec.goals), ("margins", spec.margins)):
        for name in names:
            require(name, root / key / name)
    judged = judged_metrics(judge, rubrics)
    for name, margin in spec.margins.items():
        problem = judged.get(name, info_of(name)).why_not_a_margin(margin)
        if problem:
            raise (root / "margins" / name).error(problem)
    if spec.stopping == "sequential":
        _check_sequential(spec, len(cells), root / "stopping")
    setpoints = _setpoints(spec.setpoints, root / "setpoints", sources, require) if spec.setpoints else None
    return scoring.model_copy(update={"setpoints": setpoints})


def resolve_metrics(spec: ExperimentSpec, root: SourceLocation, sources: Sources) -> dict[str, Metric]:
    return {name: _metric(name, metric, root / "metrics" / name, sources) for name, metric in spec.metrics.items()}


def metric_names(scoring: Scoring, has_sequences: bool) -> list[str]:
    """List every metric that this scoring gives."""
    names = [*METRICS, *scoring.metrics]
    checks = [check for of_prompt in scoring.checks.values() for check in of_prompt]
    if checks:
        named = {f"check.{check.name}" for check in checks if check.name}
        names += sorted(named | {PASSED})
    names += judged_metrics(scoring.judge, scoring.rubrics)
    if has_sequences:
        own_per_turn = [name for name, metric in scoring.metrics.items() if not metric.python]
        names += [DRIFT + name for name in (*PER_TURN, *own_per_turn)]
    return names


def _check_sequential(spec: ExperimentSpec, variants: int, location: SourceLocation) -> None:
    if spec.primary is None:
        raise location.error("stopping early needs one metric to look at. Name it in `primary`.")
    if variants < 2:
        raise location.error("stopping early needs a variant to compare with the baseline. Add one.")
    if spec.factors:
        raise location.error("dropping a variant would leave the factors' effects unknown. Remove `stopping`.")


def _metric(name: str, spec: MetricSpec, location: SourceLocation, sources: Sources) -> Metric:
    if name in (*METRICS, PASSED) or not is_identifier(name):
        raise location.error("a metric needs a name of its own, made of letters, digits, '_' and '-'. Rename it.")
    if spec.python is None:
        phrases = sources.lines(spec.phrases, location / "phrases") if isinstance(spec.phrases, str) else spec.phrases
        if phrases == []:
            raise (location / "phrases").error("the file is empty. Write one phrase per line.")
        return Metric(phrases=phrases, regex=spec.regex)
    location /= "python"
    file, _, function = spec.python.rpartition(":")
    if not file:
        raise location.error("expected a file and a function. Write it like metrics.py:count_emoji.")
    path = sources.existing(file, location)
    with location.locate_errors():
        python = LoadedFunction(file=str(path), name=function, code=read_text(path))
        import_function(python)
    return Metric(python=python)


def import_function(python: LoadedFunction) -> Callable[..., Any]:
    """Run a metric's Python file, and return the function that the metric names."""
    module = types.ModuleType(f"bench_metric_{Path(python.file).stem}")
    module.__file__ = python.file
    sys.modules[module.__name__] = module  # dataclasses look their module up
    folder = str(Path(python.file).parent)
    sys.path.append(folder)
    try:
        exec(compile(python.code, python.file, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{short_path(python.file)} raised {error!r}. Fix that file.") from None
    finally:
        sys.path.remove(folder)
    functions: dict[str, Callable[..., Any]] = {name: item for name, item in vars(module).items() if callable(item)}
    if python.name not in functions:
        fix = suggestion(python.name, functions)
        raise InputError(f"{short_path(python.file)} has no function {python.name!r}. {fix}")
    return functions[python.name]


def _check(spec: CheckSpec, location: SourceLocation, sources: Sources) -> Check:
    if spec.files and not spec.command:
        raise (location / "files").error("only a `command` check takes files. Move them to the prompt's own `files`.")
    must_pass = _required_tests(spec, location, sources)
    tool = spec.tool_used or spec.tool_not_used
    if tool:
        with location.locate_errors():
            require_tool(tool)
    files = sources.overlay(spec.files, location / "files")
    sources.hide_answers(spec.files.values(), location)
    condition = {key: getattr(spec, key) for key in Condition.model_fields}
    if spec.command:
        # Correcting a password must rerun the check. Twelve bits of its hash show a change, but can't give it away.
        condition["command"] = sources.concealer.command(
            spec.command, location / "command", lambda key: ("check", fingerprint(key)[:3])
        )
    return Check(**condition, name=spec.name, files=files, must_pass=must_pass, minutes=spec.minutes)


def _required_tests(spec: CheckSpec, location: SourceLocation, sources: Sources) -> list[str] | None:
    """List the tests that a check names. None if it names none, and goes by its exit status."""
    names: list[str] = []
    for key, given in (("fail_to_pass", spec.fail_to_pass), ("pass_to_pass", spec.pass_to_pass)):
        if given and not spec.command:
            raise (location / key).error("only a `command` check runs tests. Add the command.")
        if isinstance(given, str):
            sources.private.add(location.path(given))
            names += sources.lines(given, location / key)
        elif given:
            names += given
    return sorted({" ".join(name.split()) for name in names}) or None


def _setpoints(
    value: str | dict[str, Any],
    location: SourceLocation,
    sources: Sources,
    require: Callable[[str, SourceLocation], None],
) -> Setpoints:
    data: Any = value
    if isinstance(value, str):
        path = sources.existing(value, location)
        sources.private.add(path)
        data, location = read_document(path)
    spec = validate(SetpointsSpec, data, location)
    if "metrics" in data:
        location /= "metrics"
    values = {}
    intervals = {}
    for name, setpoint in spec.metrics.items():
        require(name, location / name)
        values[name] = setpoint if isinstance(setpoint, float) else setpoint.value
        if isinstance(setpoint, Measured) and setpoint.low is not None and setpoint.high is not None:
            intervals[name] = (setpoint.low, setpoint.high)
    return Setpoints(name=spec.name, note=spec.note.strip(), counter=spec.counter, values=values, intervals=intervals)
