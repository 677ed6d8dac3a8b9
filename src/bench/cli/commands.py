"""The commands. Each imports what it needs when it runs, so that --help stays quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option, Typer

from bench.cli import exchange, judging, mine, planning
from bench.cli.options import (
    BatchName,
    Cluster,
    ExperimentFile,
    Jobs,
    Json,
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
    show_report,
)
from bench.words import count, printable, short_path

if TYPE_CHECKING:
    from bench.cli.display import Display
    from bench.store.batch import Batch

app = Typer(
    no_args_is_help=True,
    context_settings={"max_content_width": 110},
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(planning.app)
app.add_typer(judging.app)
app.add_typer(exchange.app)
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


def _end(batch: "Batch", display: "Display") -> None:
    from bench.studies.run import runs_left
    from bench.studies.status import status_of

    print(folder := short_path(batch.folder))
    if left := runs_left(batch):
        display.say(
            f"{count(left, 'run')} left. `bench status` shows the burn so far; `bench resume {folder}` goes on."
        )
        raise Exit(3)
    display.say(f"Next: {status_of(batch).next_step}")


@app.command()
def demo() -> None:
    """Run, judge and report a bundled experiment, with no account."""
    display = begin()
    from bench.studies.starters import rehearse_demo

    report(str(rehearse_demo(display).folder))


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
    suite: Annotated[
        str | None, Option(metavar="NAME", help="Copy this starter suite instead; `list` names them.")
    ] = None,
) -> None:
    """Start an experiment from your own CLAUDE.md, or from a starter suite."""
    display = begin()
    from bench.studies import starters

    if suite == "list":
        print("\n".join(starters.suites()))
        return
    print(file := starters.copy_suite(suite, folder) if suite else starters.init(folder, display))
    display.say(f"Next: bench run {file} --rehearse")


@app.command()
def doctor(
    experiment: Annotated[Path | None, Argument(metavar="[EXPERIMENT]", help="Use its model and endpoint.")] = None,
) -> None:
    """Check the login, sandbox and isolation with one tiny real call."""
    begin()
    from bench.studies.doctor import doctor

    failures = 0
    for finding in doctor(experiment):
        print(f"{'ok  ' if finding.is_fine else 'FAIL'}  {finding.subject}: {printable(finding.text)}", flush=True)
        failures += not finding.is_fine
    raise Exit(1 if failures else 0)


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
    from bench.studies.options import Options
    from bench.studies.run import run

    options = Options(jobs, judge, until, max_runs, parse_filters(where), only or (), cluster)
    _end(run(experiment, new=new, rehearse=rehearse, options=options, observer=display), display)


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
    """Continue a batch from its frozen inputs."""
    display = begin(yes=yes)
    from bench.studies.options import Options
    from bench.studies.run import resume

    options = Options(jobs, judge, until, max_runs, parse_filters(where), only or (), cluster)
    _end(resume(batch, options=options, observer=display), display)


@app.command()
def status() -> None:
    """List the batches, their progress and spend, and what to do next."""
    begin()
    from bench.studies.status import status

    batches = status()
    for one in batches:
        print(f"{one.id}  {one.state}  {one.done:,}/{one.planned:,} runs  {one.judged}  spend {one.spend}")
        for line in (*one.burn, *([f"next: {one.next_step}"] if one.next_step else [])):
            print(f"    {line}")
    if not batches:
        print("No batches under ./results. Try `bench demo`, or start with `bench init`.")


@app.command()
def report(
    source: Annotated[str | None, Argument(metavar="[BATCH|CSV]", help="Default: the latest batch.")] = None,
    baseline: Annotated[str | None, Option(metavar="VARIANT", help="Compare with this variant.")] = None,
    primary: Annotated[str | None, Option(metavar="METRIC", help="Make this the primary metric.")] = None,
    goal: Annotated[Literal["lower", "higher"] | None, Option(help="Which way the primary metric is better.")] = None,
    margin: Annotated[float | None, Option(min=0, metavar="SIZE", help="The primary metric's margin.")] = None,
    by: Annotated[list[str] | None, Option(metavar="KEY", help="Break down by this metadata. Repeatable.")] = None,
    fail_on_regression: Annotated[
        bool, Option("--fail-on-regression", help="Exit 1 if a variant is significantly worse, 3 if runs are missing.")
    ] = False,
    require_no_harm: Annotated[
        bool, Option("--require-no-harm", help="Likewise, but also exit 1 unless harm beyond the margin is ruled out.")
    ] = False,
    as_json: Json = False,
    every: Annotated[bool, Option("--all", help="Write a site of every batch to reports/dashboard/.")] = False,
    with_text: Annotated[
        bool, Option("--with-text", help="With --all, also publish prompts, transcripts and configuration.")
    ] = False,
) -> None:
    """Write reports/<id>/ and print the verdicts."""
    display = begin()
    from bench.errors import InputError, NoBatch, Stopped
    from bench.studies.dashboard import dashboard
    from bench.studies.report import report

    is_gate = fail_on_regression or require_no_harm
    if (with_text and not every) or (every and any((source, baseline, primary, goal, margin, by, is_gate))):
        raise InputError("--all goes only with --with-text and --json, and --with-text only with --all.")
    if every:
        page = dashboard(with_text=with_text, observer=display)
        print(page.with_name("data.json").read_text() if as_json else short_path(page))
        return
    try:
        made = report(
            source, baseline=baseline, primary=primary, goal=goal, margin=margin, by=by or (), observer=display
        )
    except NoBatch as error:
        raise (Stopped(str(error)) if is_gate else error) from None
    show_report(made, display, as_json=as_json, in_full=bool(by))
    if is_gate:
        status, reason = made.gate(needs_proof=require_no_harm)
        display.say(reason)
        raise Exit(status)


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")] = 3847,
    opens: Annotated[bool, Option("--open/--no-open", help="Open the page in your browser.")] = True,
    log_level: Annotated[Literal["debug", "info", "warning", "error", "critical"], Option()] = "warning",
) -> None:
    """Edit, run, watch, inspect and calibrate in a browser."""
    display = begin()
    import webbrowser
    from threading import Thread

    from bench.web.app import serve

    def on_ready(address: str) -> None:
        print(address, flush=True)
        display.say("Anyone with this address can spend and run commands as you. Ctrl+C ends the server, but no batch.")
        if opens:  # in a thread, since a browser in a terminal would hold the server up
            Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve(port, log_level, on_ready)


@app.command()
def schema() -> None:
    """Print the experiment file's JSON Schema, for your editor."""
    from bench.experiment.schema.for_editors import json_schema

    print(json_schema(), end="")


@app.command()
def restore() -> None:
    """Put swapped files back."""
    from bench.cli.display import Display
    from bench.errors import InputError
    from bench.running.swap import swapped_paths
    from bench.studies.inputs import recover

    restored = recover(display := Display())
    if swapped_paths():
        raise InputError("a running batch is swapping your files. Stop it with Ctrl+C, and it puts them back.")
    if not restored:
        display.say("Nothing is swapped.")
