"""`bench mine`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from bench.cli.options import Force, FromDay, Projects, Source, UntilDay, begin
from bench.text import printable

if TYPE_CHECKING:
    from bench.workflows.mine import Mined

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Get prompts or setpoints from Claude Code's history.")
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
