"""`bench report` and `bench serve`."""

from typing import Annotated, Literal

from typer import Argument, BadParameter, Exit, Option, Typer

from bench.cli.options import Json, begin, show_report
from bench.text import short_path

app = Typer()


@app.command()
def report(
    source: Annotated[str | None, Argument(metavar="[BATCH|CSV]", help="Default: the latest batch.")] = None,
    baseline: Annotated[str | None, Option(metavar="VARIANT", help="Compare with this variant.")] = None,
    primary: Annotated[str | None, Option(metavar="METRIC", help="Make this the primary metric.")] = None,
    goal: Annotated[Literal["lower", "higher"] | None, Option(help="Which way the primary metric is better.")] = None,
    margin: Annotated[float | None, Option(min=0, metavar="SIZE", help="The primary metric's margin.")] = None,
    by: Annotated[list[str] | None, Option(metavar="KEY", help="Break down by this metadata. Repeatable.")] = None,
    variant: Annotated[str | None, Option(metavar="COLUMN", help="In a CSV file, the column of variants.")] = None,
    prompt: Annotated[str | None, Option(metavar="COLUMN", help="In a CSV file, the column of prompts.")] = None,
    where: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="In a CSV file, read only these rows. Repeatable.")
    ] = None,
    fail_on_regression: Annotated[
        bool, Option("--fail-on-regression", help="Exit 1 if a variant is significantly worse, 3 if runs are missing.")
    ] = False,
    require_no_harm: Annotated[
        bool, Option("--require-no-harm", help="As above, but also exit 1 unless harm beyond the margin is ruled out.")
    ] = False,
    as_json: Json = False,
    every: Annotated[bool, Option("--all", help="Write a dashboard of every batch to reports/dashboard/.")] = False,
    with_text: Annotated[
        bool, Option("--with-text", help="With --all, also publish prompts, transcripts and configuration.")
    ] = False,
) -> None:
    """Write reports/<id>/ and print the verdicts."""
    display = begin()
    from bench.errors import InputError, NoBatch, Stopped
    from bench.workflows.dashboard import dashboard
    from bench.workflows.report import report

    is_gate = fail_on_regression or require_no_harm
    has_options = any((source, baseline, primary, goal, margin, by, variant, prompt, where, is_gate))
    if with_text and not every:
        raise InputError("--with-text is only for the dashboard. Add --all.")
    if every and has_options:
        raise InputError("--all takes only --with-text and --json. Remove the other arguments.")
    if every:
        page = dashboard(with_text=with_text, observer=display)
        print(page.with_name("data.json").read_text() if as_json else short_path(page))
        return
    try:
        result = report(
            source,
            baseline=baseline,
            primary=primary,
            goal=goal,
            margin=margin,
            by=by or (),
            variant=variant,
            prompt=prompt,
            where=_conditions(where),
            observer=display,
        )
    except NoBatch as error:
        if is_gate:
            raise Stopped(str(error)) from None
        raise
    show_report(result, display, as_json=as_json, in_full=bool(by))
    if is_gate:
        status, reason = result.gate(needs_proof=require_no_harm)
        display.say(reason)
        raise Exit(status)


def _conditions(texts: list[str] | None) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for text in texts or ():
        column, equals, value = text.partition("=")
        if not (column.strip() and equals):
            raise BadParameter("write it like agent=claude.", param_hint="--where")
        values.setdefault(column.strip(), []).append(value.strip())
    return values


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="Use 0 for any free port.")] = 3847,
    opens: Annotated[bool, Option("--open/--no-open", help="Open the page in your browser.")] = True,
    log_level: Annotated[Literal["debug", "info", "warning", "error", "critical"], Option()] = "warning",
) -> None:
    """Edit, run, watch, inspect and calibrate in a browser."""
    display = begin()
    from bench.web.app import serve
    from bench.web.open_browser import open_in_browser

    def on_ready(address: str) -> None:
        print(address, flush=True)
        display.say("Anyone with this address can spend money and run commands as you.")
        display.say("Ctrl+C ends the server. Batches keep running.")
        if opens:
            open_in_browser(address)

    serve(port, log_level, on_ready)
