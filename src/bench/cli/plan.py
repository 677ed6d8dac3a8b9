"""`bench plan` and `bench ablate`."""

from typing import Annotated, Literal

from typer import Exit, Option, Typer

from bench.cli.options import ExperimentFile, Jobs, Json, MaxRuns, New, Rehearse, Until, Yes, begin, show_report
from bench.text import printable

app = Typer()


@app.command()
def plan(
    experiment: ExperimentFile,
    effect: Annotated[str | None, Option(metavar="SIZE", help="An effect that matters: 15, 10% or 0.5sd.")] = None,
    pilot: Annotated[str | None, Option(metavar="BATCH", help="Default: the experiment's latest real batch.")] = None,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Show what would run, load and cost, and what it could detect. Spends nothing."""
    display = begin()
    from bench.reporting.plan import show_plan
    from bench.reporting.terminal import wide_console
    from bench.workflows.plan import plan

    plan_summary = plan(experiment, effect=effect, pilot=pilot, jobs=jobs, observer=display)
    if as_json:
        print(plan_summary.model_dump_json(indent=2))
    else:
        show_plan(plan_summary, wide_console())


@app.command()
def ablate(
    experiment: ExperimentFile,
    by: Annotated[Literal["section", "rule"], Option(help="What to switch on and off.")] = "section",
    within: Annotated[list[str] | None, Option(metavar="SECTION", help="Screen only this section. Repeatable.")] = None,
    pin: Annotated[
        list[str] | None, Option(metavar="WORDS", help="Keep any part with these words. Repeatable.")
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Screen on this metric. Repeatable. Default: the primary, and any with a margin or goal.",
        ),
    ] = None,
    judge: Annotated[bool | None, Option(help="Judge compliance. Default: if the experiment has a `judge`.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list the parts and the number of runs.")] = False,
    new: New = False,
    rehearse: Rehearse = False,
    yes: Yes = False,
    jobs: Jobs = None,
    until: Until = None,
    max_runs: MaxRuns = None,
    as_json: Json = False,
) -> None:
    """Find which parts of the baseline's instruction files matter, and which can go."""
    display = begin(yes=yes)
    from bench.designs.ablation.units import Scope
    from bench.workflows.ablate import ablate, preview
    from bench.workflows.support.options import Options

    scope = Scope(by, within or (), pin or (), metric or (), judge)
    if dry_run:
        print("\n".join(map(printable, preview(experiment, scope, display))))
        return
    options = Options(jobs, until=until, max_runs=max_runs)
    report = ablate(experiment, **vars(scope), new=new, rehearse=rehearse, options=options, observer=display)
    show_report(report, display, as_json=as_json)
    if report.summary.interim:
        display.say(f"To continue, run the same command or `bench resume results/{report.summary.id}`.")
        raise Exit(3)
