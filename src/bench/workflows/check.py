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
        if not all(tested.is_complete for tested in criteria):
            return 3
        return 1 if any(tested.failed for tested in criteria) else 0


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
    """Run and judge the files, in one fresh batch for each project. All are read before anything is spent."""
    observer = observer or Observer()
    recover(observer)
    by_project: dict[Path | None, list[Eval]] = defaultdict(list)
    for file in expanded_files(files, (".yaml", ".yml")):
        eval_file = Eval.read(file)
        by_project[eval_file.nearest_project()].append(eval_file)
    if None in by_project:
        observer.say(f"{short_path(by_project[None][0].file)} is in no project, so it runs with no configuration.")
    settings = {
        "agent": {"model": model or DEFAULT_MODEL, "permission_mode": "plan"},
        "judge": {"model": judge_model or DEFAULT_JUDGE_MODEL, "axes": []},
        "samples": samples,
        "max_wait": "2m",  # someone is waiting
    }
    checked = Checked()
    experiments = [_experiment(project, evals, settings) for project, evals in by_project.items()]
    for experiment in experiments:
        if checked.stopped:
            for name, rubric in experiment.scoring.rubrics.items():
                checked.suites.append(Suite(name, [Tested(text, samples) for text in rubric.criteria]))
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
        "prompts": [eval_file.as_prompt(short_path(eval_file.file)) | workspace for eval_file in evals],
    }
    files = [eval_file.file for eval_file in evals]
    # The agent mustn't read the criteria, nor those of the other eval files, which the next check may name.
    private = [*files, *_eval_files_near(files, project)] if project else files
    location = SourceLocation((project or files[0]) / "bench check")
    experiment = resolve(data | settings, location, swapped_paths(), private)
    judge = experiment.scoring.judge.model_copy(update={"is_blind": False})
    scoring = experiment.scoring.model_copy(update={"judge": judge})
    return experiment.model_copy(update={"scoring": scoring})


def _eval_files_near(files: list[Path], project: Path) -> list[Path]:
    """Find the eval files under the same top-level folders as these, or beside one that lies at the top."""
    nearby: set[Path] = set()
    for top in {project / file.relative_to(project).parts[0] for file in files}:
        nearby.update(top.rglob("*.y*ml") if top.is_dir() else project.glob("*.y*ml"))
    return [file for file in nearby if file.is_file() and b"expected_behavior" in file.read_bytes()]
