"""Planning, starting and stopping. Each start is the command line's own command, in a process of its own."""

from starlette.responses import Response

from bench.content.files import fingerprint
from bench.experiment.model import Experiment
from bench.reporting.plan import describe
from bench.text import short_path
from bench.web.request import PageRequest
from bench.web.state import background
from bench.workflows.plan import plan as plan_for
from bench.workflows.support.consent import credentials
from bench.workflows.support.inputs import load


def plan(visit: PageRequest, *notices: str) -> Response:
    """It runs the experiment's hooks and `setup`, so only a button leads here."""
    experiment = load(file := visit.experiment_file())
    plan_summary = plan_for(experiment, observer=(heard := background.RecordingObserver()))
    values = {
        "blocks": list(describe(plan_summary)),
        "said": heard.lines,
        "notices": notices,
        "seen": _version(experiment),
    }
    return visit.page("plan.html", file=short_path(file), credentials=credentials(experiment), **values)


def _version(experiment: Experiment) -> str:
    return fingerprint(experiment.model_dump(mode="json"))


def start(visit: PageRequest) -> Response:
    if not visit.get("rehearse") and visit.get("seen") != _version(load(visit.experiment_file())):
        return plan(visit, "Nothing was started, since the experiment has changed. This is its plan now.")
    flags = [f"--{name}" for name in ("rehearse", "new", "judge") if visit.get(name)]
    flags += [f"--max-runs={visit.number('max_runs')}"] if visit.get("max_runs") else []
    return visit.go_to("batches", background.start(["run", "--yes", *flags, str(visit.experiment_file())]).id)


def resume(visit: PageRequest) -> Response:
    return _on_the_batch(visit, "resume")


def judge(visit: PageRequest) -> Response:
    return _on_the_batch(visit, "judge")


def _on_the_batch(visit: PageRequest, command: str) -> Response:
    with visit.batch() as view:
        batch = view.batch
    return visit.go_to("batches", background.start([command, "--yes", str(batch.folder)], batch).id)


def stop(visit: PageRequest) -> Response:
    with visit.batch() as view:
        if view.batch.is_locked():
            view.batch.live.ask_to_stop()
        return visit.go_to("batches", view.id)
