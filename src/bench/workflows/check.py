"""Passing or failing claude-eval files against the project that holds them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from bench.analysis.judge.criteria import Suite, Tested, suites_of
from bench.content.yaml_reader import SourceLocation
from bench.errors import Interrupted, Stopped
from bench.experiment.builtins import DEFAULT_JUDGE_MODEL, DEFAULT_MODEL
from bench.experiment.loading.load import resolve
from bench.experiment.model import Experiment
from bench.interop.claude_eval import Eval
from bench.progress import Observer
from bench.running.executor.swap import swapped_paths
from bench.store.results import find_batch, latest_of
from bench.text import short_path
from bench.workflows.run import run
from bench.workflows.support.inputs import expanded_files, recover
from bench.workflows.support.options import Options


@dataclass
class Checked:
    suites: list[Suite] = field(default_factory=list)
    stopped: str | None = None  # why some criteria have no verdict

    @property
    def exit_status(self) -> int:
        criteria = [tested for suite in self.suites for tested in suite.criteria]
        return 3 if not all(tested.is_complete for tested in criteria) else int(any(one.failed for one in criteria))


def check(
    files: Sequence[PathLike[str] | str],
    *,
    samples: int = 1,
    jobs: int | None = None,
    model: str | None = None,
    judge_model: str | None = None,
    rehearse: bool = False,
    observer: Observer | None = None,
) -> Checked:
    """Each project's files are one fresh batch. All are read before anything is spent."""
    recover(observer := observer or Observer())
    by_project: dict[Path | None, list[Eval]] = defaultdict(list)
    for one in map(Eval.read, expanded_files(files, (".yaml", ".yml"))):
        by_project[next(iter(one.projects()), None)].append(one)
    if None in by_project:
        observer.say(f"{short_path(by_project[None][0].file)} is in no project, so it runs with no configuration.")
    settings = {
        "agent": {"model": model or DEFAULT_MODEL, "permission_mode": "plan"},
        "judge": {"model": judge_model or DEFAULT_JUDGE_MODEL, "axes": []},
        "samples": samples,
        "max_wait": "2m",  # someone is waiting
    }
    checked = Checked()
    for experiment in [_experiment(project, evals, settings) for project, evals in by_project.items()]:
        if checked.stopped:
            rubrics = experiment.scoring.rubrics.items()
            checked.suites += [Suite(name, [Tested(text, samples) for text in one.criteria]) for name, one in rubrics]
            continue
        try:
            batch = run(experiment, new=True, rehearse=rehearse, options=Options(jobs, judge=True), observer=observer)
        except Interrupted:
            raise Interrupted("interrupted.") from None
        except Stopped as stop:
            checked.stopped = stop.cause
            batch = find_batch(latest_of(experiment.name, experiment.source, simulated=rehearse))
        checked.suites += suites_of(batch)
    return checked


def _experiment(project: Path | None, evals: list[Eval], settings: dict[str, object]) -> Experiment:
    workspace = {"workspace": str(project)} if project else {}
    data = {
        "name": f"check-{project.name}" if project else "check",
        "variants": {"project": evals[0].configuration(project or Path())},
        "prompts": [one.as_prompt(short_path(one.file)) | workspace for one in evals],
    }
    # The agent mustn't read the criteria, nor those of the other eval files, which the next check may name.
    folders = {project / one.file.relative_to(project).parts[0] for one in evals} if project else set()
    near = {file for one in folders for file in (one.rglob("*.y*ml") if one.is_dir() else one.parent.glob("*.y*ml"))}
    private = [
        *(one.file for one in evals),
        *(one for one in near if one.is_file() and b"expected_behavior" in one.read_bytes()),
    ]
    made = resolve(
        data | settings, SourceLocation((project or evals[0].file) / "bench check"), swapped_paths(), private
    )
    judge = made.scoring.judge.model_copy(update={"is_blind": False})
    return made.model_copy(update={"scoring": made.scoring.model_copy(update={"judge": judge})})
