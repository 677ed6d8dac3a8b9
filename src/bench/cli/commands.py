"""The commands. Each imports what it needs when it runs, so that --help stays quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from bench.cli import interop, mine, plan, report
from bench.cli import judge as judging
from bench.cli.options import (
    BatchName,
    Cluster,
    ExperimentFile,
    Jobs,
    Judge,
    MaxRuns,
    New,
    Only,
    Rehearse,
    Until,
    Where,
    Yes,
    begin,
    parse_filters,
)
from bench.text import count, printable, short_path

if TYPE_CHECKING:
    from bench.cli.progress import Display
    from bench.store.batch import Batch

app = Typer(
    no_args_is_help=True,
    context_settings={"max_content_width": 110},
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(report.app)
app.add_typer(plan.app)
app.add_typer(judging.app)
app.add_typer(interop.app)
app.add_typer(mine.app, name="mine")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"bench {version('ablation-bench')}")
        raise Exit


@app.callback()
def bench(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measure what each part of a coding agent's configuration really does."""


def _say_what_is_next(batch: "Batch", display: "Display") -> None:
    from bench.workflows.run import runs_left
    from bench.workflows.status import status_of

    folder = short_path(batch.folder)
    print(folder)
    left = runs_left(batch)
    if left:
        display.say(
            f"{count(left, 'run')} left. "
            f"Run `bench status` to see the cost per run, or `bench resume {folder}` to continue."
        )
        raise Exit(3)
    display.say(f"Next: {status_of(batch).next_step}")


@app.command()
def demo() -> None:
    """Run, judge and report a bundled experiment, with no account."""
    display = begin()
    from bench.workflows.demo import rehearse_demo

    report.report(str(rehearse_demo(display).folder))


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
    suite: Annotated[
        str | None, Option(metavar="NAME", help="Copy this starter suite instead. Use `list` to see their names.")
    ] = None,
) -> None:
    """Start an experiment from your own configuration and this repository, or from a starter suite."""
    display = begin()
    from bench.workflows.init import init as first_experiment
    from bench.workflows.support import starters

    if suite == "list":
        print("\n".join(starters.suites()))
        return
    file = starters.copy_suite(suite, folder) if suite else first_experiment(folder, display)
    print(file)
    display.say(f"Next: bench run {file} --rehearse")


@app.command()
def doctor(
    experiment: Annotated[Path | None, Argument(metavar="[EXPERIMENT]", help="Use its model and endpoint.")] = None,
) -> None:
    """Check the login, sandbox and isolation with one tiny real call."""
    begin()
    from bench.workflows.doctor import doctor

    exit_status = 0
    for diagnosis in doctor(experiment):
        label = "ok  " if diagnosis.is_fine else "FAIL"
        print(f"{label}  {diagnosis.subject}: {printable(diagnosis.text)}", flush=True)
        if not diagnosis.is_fine:
            exit_status = 1
    raise Exit(exit_status)


@app.command()
def run(
    experiment: ExperimentFile,
    jobs: Jobs = None,
    new: New = False,
    rehearse: Rehearse = False,
    yes: Yes = False,
    judge: Judge = False,
    until: Until = None,
    max_runs: MaxRuns = None,
    where: Where = None,
    only: Only = None,
    cluster: Cluster = None,
) -> None:
    """Run an experiment, or continue its latest batch."""
    display = begin(yes=yes)
    from bench.workflows.run import run
    from bench.workflows.support.options import Options

    options = Options(jobs, judge, until, max_runs, parse_filters(where), only or (), cluster)
    batch = run(experiment, new=new, rehearse=rehearse, options=options, observer=display)
    _say_what_is_next(batch, display)


@app.command()
def resume(
    batch: BatchName = None,
    jobs: Jobs = None,
    yes: Yes = False,
    judge: Judge = False,
    until: Until = None,
    max_runs: MaxRuns = None,
    where: Where = None,
    only: Only = None,
    cluster: Cluster = None,
) -> None:
    """Continue a batch with the inputs that it started with."""
    display = begin(yes=yes)
    from bench.workflows.run import resume
    from bench.workflows.support.options import Options

    options = Options(jobs, judge, until, max_runs, parse_filters(where), only or (), cluster)
    _say_what_is_next(resume(batch, options=options, observer=display), display)


@app.command()
def status() -> None:
    """List the batches, their progress and spend, and what to do next."""
    begin()
    from bench.workflows.status import status

    batches = status()
    for batch in batches:
        print(f"{batch.id}  {batch.state}  {batch.done:,}/{batch.planned:,} runs  {batch.judged}  spend {batch.spend}")
        for line in batch.spend_per_run:
            print(f"    {line}")
        if batch.next_step:
            print(f"    next: {batch.next_step}")
    if not batches:
        print("No batches under ./results. Try `bench demo`, or start with `bench init`.")


@app.command()
def schema() -> None:
    """Print the experiment file's JSON Schema, for your editor."""
    from bench.experiment.schema.json_schema import json_schema

    print(json_schema(), end="")


@app.command()
def restore() -> None:
    """Put back your own files, if a batch with `isolation: swap` was killed."""
    from bench.cli.progress import Display
    from bench.errors import InputError
    from bench.running.executor.swap import swapped_paths
    from bench.workflows.support.inputs import recover

    display = Display()
    restored = recover(display)
    if swapped_paths():
        raise InputError("a running batch is swapping your files. Stop it with Ctrl+C, and it puts them back.")
    if not restored:
        display.say("Nothing is swapped.")
