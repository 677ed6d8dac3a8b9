"""Planning, starting and stopping. Each start is the command line's own command, in a process of its own."""

from starlette.responses import Response

from bench.experiment.files import fingerprint
from bench.experiment.model import Experiment
from bench.reporting.outlook import describe
from bench.studies import background
from bench.studies.briefing import credentials
from bench.studies.inputs import load
from bench.studies.plan import plan as plan_for
from bench.web.visit import Visit
from bench.words import short_path


def plan(visit: Visit, *notices: str) -> Response:
    """It runs the experiment's hooks and `setup`, so only a button leads here."""
    experiment = load(file := visit.experiment_file())
    outlook = plan_for(experiment, observer=(heard := background.Heard()))
    values = {"blocks": list(describe(outlook)), "said": heard.lines, "notices": notices, "seen": _version(experiment)}
    return visit.page("plan.html", file=short_path(file), credentials=credentials(experiment), **values)


def _version(experiment: Experiment) -> str:
    return fingerprint(experiment.model_dump(mode="json"))


def start(visit: Visit) -> Response:
    if not visit.get("rehearse") and visit.get("seen") != _version(load(visit.experiment_file())):
        return plan(visit, "Nothing was started, since the experiment has changed. This is its plan now.")
    flags = [f"--{name}" for name in ("rehearse", "new", "judge") if visit.get(name)]
    flags += [f"--max-runs={visit.number('max_runs')}"] if visit.get("max_runs") else []
    return visit.go_to("batches", background.start(["run", "--yes", *flags, str(visit.experiment_file())]).id)


def resume(visit: Visit) -> Response:
    return _on_the_batch(visit, "resume")


def judge(visit: Visit) -> Response:
    return _on_the_batch(visit, "judge")


def _on_the_batch(visit: Visit, command: str) -> Response:
    with visit.batch() as view:
        batch = view.batch
    return visit.go_to("batches", background.start([command, "--yes", str(batch.folder)], batch).id)


def stop(visit: Visit) -> Response:
    with visit.batch() as view:
        if view.batch.is_locked():
            view.batch.live.ask_to_stop()
        return visit.go_to("batches", view.id)
