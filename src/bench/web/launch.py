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


def plan(request: PageRequest, *notices: str) -> Response:
    """Show the plan. This runs the experiment's hooks and `setup`, so only a button leads here, and no link."""
    file = request.experiment_file()
    experiment = load(file)
    observer = background.RecordingObserver()
    summary = plan_for(experiment, observer=observer)
    return request.page(
        "plan.html",
        file=short_path(file),
        credentials=credentials(experiment),
        blocks=list(describe(summary)),
        said=observer.lines,
        notices=notices,
        seen=_version(experiment),
    )


def _version(experiment: Experiment) -> str:
    return fingerprint(experiment.model_dump(mode="json"))


def start(request: PageRequest) -> Response:
    if not request.get("rehearse") and request.get("seen") != _version(load(request.experiment_file())):
        return plan(request, "Nothing was started, since the experiment has changed. This is its plan now.")
    flags = [f"--{name}" for name in ("rehearse", "new", "judge") if request.get(name)]
    if request.get("max_runs"):
        flags.append(f"--max-runs={request.number('max_runs')}")
    batch = background.start(["run", "--yes", *flags, str(request.experiment_file())])
    return request.go_to("batches", batch.id)


def resume(request: PageRequest) -> Response:
    return _on_the_batch(request, "resume")


def judge(request: PageRequest) -> Response:
    return _on_the_batch(request, "judge")


def _on_the_batch(request: PageRequest, command: str) -> Response:
    with request.batch() as cached:
        batch = cached.batch
    return request.go_to("batches", background.start([command, "--yes", str(batch.folder)], batch).id)


def stop(request: PageRequest) -> Response:
    with request.batch() as cached:
        if cached.batch.is_locked():
            cached.batch.live.ask_to_stop()
        return request.go_to("batches", cached.id)
