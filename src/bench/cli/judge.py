"""`bench judge`, `bench calibrate` and `bench check`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from bench.cli.options import BatchName, Cluster, Jobs, Json, Rehearse, Yes, begin
from bench.errors import InputError
from bench.text import count, printable, short_path

app = Typer()


@app.command()
def judge(
    batch: BatchName = None,
    jobs: Jobs = None,
    retry_missing: Annotated[bool, Option("--retry-missing", help="Ask again where no reply was usable.")] = False,
    model: Annotated[str | None, Option(metavar="NAME", help="Also ask this model, to see how far it agrees.")] = None,
    cluster: Cluster = None,
    yes: Yes = False,
) -> None:
    """Have a model score every run, without knowing its variant."""
    display = begin(yes=yes)
    from bench.workflows.judge import judge
    from bench.workflows.status import status_of

    judged = judge(batch, jobs=jobs, retry_missing=retry_missing, model=model, cluster=cluster, observer=display)
    print(short_path(judged.folder))
    display.say(f"Next: {status_of(judged).next_step}")


@app.command()
def calibrate(
    source: Annotated[str | None, Argument(metavar="[BATCH|CSV]", help="Default: the latest batch.")] = None,
    axis: Annotated[list[str] | None, Option(metavar="NAME", help="Rank on this axis only. Repeatable.")] = None,
    pairs: Annotated[int, Option(min=0, metavar="N", help="Pairs to rank now. Use 0 to only see the result.")] = 20,
    labels: Annotated[Path | None, Option(metavar="CSV", help="Take the choices from this file.")] = None,
    export: Annotated[Path | None, Option(metavar="CSV", help="Write blind pairs to rank in a spreadsheet.")] = None,
    as_json: Json = False,
) -> None:
    """Rank pairs blind, and measure the judge against your choices."""
    display = begin()
    from bench.analysis.judge.agreement import latest_labels
    from bench.cli.calibrate import rank
    from bench.reporting.terminal import show_calibration, wide_console
    from bench.workflows.calibrate import Calibration, calibrate
    from bench.workflows.support.inputs import is_table

    if source and is_table(Path(source)):
        if labels or export or axis:
            raise InputError("--labels, --export and --axis need a batch. Name one, or none for the latest.")
        results = calibrate(source)
    else:
        calibration = Calibration(source, axis or ())
        if export:
            written = calibration.export(export, pairs)
            print(export)
            display.say(
                f"Write 1, 2 or tie for these {count(written, 'pair')}. Then run: bench calibrate --labels {export}"
            )
            return
        if labels:
            display.say(f"Stored {count(calibration.add_labels(labels.absolute()), 'choice')}.")
        else:
            rank(calibration, pairs)
        if calibration.batch.header.simulated:
            display.say("Simulated: no model wrote or judged these replies.")
        results = calibration.results()
        if not results:
            has_labels = any(label.choice != "skip" for label in latest_labels(calibration.batch.labels))
            display.say(
                "The judge hasn't scored your pairs. Run `bench judge`." if has_labels else "No pair is ranked."
            )
    if as_json:
        print(json.dumps([result.model_dump(mode="json") for result in results], indent=2))
    elif results:
        show_calibration(results, wide_console())


@app.command()
def check(
    files: Annotated[list[str], Argument(metavar="FILE...", help="claude-eval files, or folders of them.")],
    concurrency: Annotated[int | None, Option("--concurrency", "-c", "-j", min=1, metavar="N")] = None,
    samples: Annotated[int, Option(min=1, metavar="N", help="Run each file N times, to find flaky criteria.")] = 1,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="The model that answers. Default: Sonnet.")] = None,
    judge_model: Annotated[str | None, Option(metavar="NAME", help="The model that judges. Default: Haiku.")] = None,
    rehearse: Rehearse = False,
    yes: Yes = False,
) -> None:
    """Pass or fail claude-eval files against their project's configuration."""
    display = begin(yes=yes)
    from bench.content.atomic import users_file, write_atomically
    from bench.reporting.junit import as_junit, as_lines
    from bench.workflows.check import check

    if junit and junit.suffix.lower() != ".xml":  # as when a pattern after --junit expands to an eval file
        raise InputError(f"--junit would replace {junit}. Name a file that ends in .xml.")
    checked = check(
        files,
        samples=samples,
        jobs=concurrency,
        model=model,
        judge_model=judge_model,
        rehearse=rehearse,
        observer=display,
    )
    for line in as_lines(checked.suites, simulated=rehearse):
        print(printable(line))
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(users_file(junit), as_junit(checked.suites, simulated=rehearse))
    if checked.stopped:
        display.say(f"bench: {checked.stopped}")
    raise Exit(checked.exit_status)
