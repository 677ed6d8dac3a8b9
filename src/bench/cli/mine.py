"""`bench mine`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from bench.cli.options import Force, FromDay, Json, Projects, Source, UntilDay, Yes, begin
from bench.text import printable, short_path

if TYPE_CHECKING:
    from bench.workflows.mine import Mined

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Get prompts, tasks or setpoints from your own history.")
Output = Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write.")]


def _show(mined: "Mined") -> None:
    for line in mined.lines:
        print(printable(line))
    for file in mined.files:
        print(printable(f"Wrote {file}"))


@app.command()
def prompts(
    source: Source = None,
    output: Output = Path("mined.jsonl"),
    project: Projects = None,
    since: FromDay = None,
    until: UntilDay = None,
    count: Annotated[int, Option("--count", "-n", min=1, metavar="N", help="Prompts in the core set.")] = 20,
    sequences: Annotated[int, Option(min=0, metavar="N", help="Multi-turn sequences to write.")] = 4,
    standalone: Annotated[bool, Option("--standalone", help="Only prompts that need no repository.")] = False,
    force: Force = False,
) -> None:
    """Write a varied set of the prompts that you typed."""
    display = begin()
    from bench.workflows.mine import mine_prompts

    mined = mine_prompts(
        output,
        source=source,
        projects=project or (),
        since=since,
        until=until,
        size=count,
        sequences=sequences,
        standalone=standalone,
        force=force,
    )
    _show(mined)
    display.say(f"Next: read the prompts, since a secret may be left. Then put `prompts: {output}` in your experiment.")


@app.command()
def tasks(
    repository: Annotated[Path, Argument(metavar="[REPO]", help="A git repository. Default: this one.")] = Path(),
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write.")] = Path("mined-tasks"),
    count: Annotated[int, Option("--count", "-n", min=1, metavar="N", help="Tasks to find.")] = 20,
    setup: Annotated[
        str | None, Option(metavar="COMMAND", help="Installs the dependencies. Default: detected.")
    ] = None,
    test: Annotated[
        str | None, Option(metavar="COMMAND", help="Runs the test files that are appended to it. Default: detected.")
    ] = None,
    no_rewrite: Annotated[
        bool, Option("--no-rewrite", help="Call no model, and take each commit's message as its statement.")
    ] = False,
    model: Annotated[str | None, Option(metavar="NAME", help="The model that writes the statements.")] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Write an experiment whose tasks are a repository's own commits, graded by their tests."""
    display = begin(yes=yes)
    from bench.workflows.mine_tasks import mine_tasks

    mined = mine_tasks(
        repository, output, size=count, setup=setup, test=test, rewrite=not no_rewrite, model=model, observer=display
    )
    file = short_path(mined.experiment)
    if as_json:
        print(mined.model_dump_json(indent=2, exclude={"lines"}))
    for line in [*mined.lines, f"Wrote {file}"]:
        print(printable(line), file=sys.stderr if as_json else sys.stdout)
    display.say(f"Next: read the statements in prompts.yaml. Then run `bench plan {shlex.quote(file)}`.")


@app.command()
def setpoints(
    source: Source = None,
    output: Output = Path("mined-setpoints.yaml"),
    model: Annotated[str | None, Option(metavar="NAME", help="Only this model's replies, such as opus-4-6.")] = None,
    project: Projects = None,
    since: FromDay = None,
    until: UntilDay = None,
    experiment: Annotated[Path | None, Option(metavar="FILE", help="Also count its phrase and regex metrics.")] = None,
    batch: Annotated[str | None, Option("--batch", metavar="BATCH", help="Measure a batch instead.")] = None,
    variant: Annotated[str | None, Option(metavar="NAME", help="The batch's variant. Default: its baseline.")] = None,
    force: Force = False,
) -> None:
    """Measure replies that you liked, as targets for an experiment."""
    display = begin()
    from bench.workflows.mine import mine_setpoints

    mined = mine_setpoints(
        output,
        source=source,
        projects=project or (),
        since=since,
        until=until,
        model=model,
        experiment=experiment,
        batch=batch,
        variant=variant,
        force=force,
    )
    _show(mined)
    display.say(f"Next: put `setpoints: {output}` in your experiment.")
