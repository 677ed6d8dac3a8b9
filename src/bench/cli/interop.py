"""`bench import` and `bench export`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from bench.cli.options import BatchName, Force, begin
from bench.text import count, printable, short_path

app = Typer()


@app.command("import")
def import_(
    files: Annotated[list[str], Argument(metavar="FILE...", help="Other tools' files, or folders of them.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The experiment's folder.")],
) -> None:
    """Import claude-test-bench, claude-eval or acp-harness files, or Harbor's jobs."""
    display = begin()
    from bench.workflows.importing import import_files

    imported = import_files(files, output)
    experiment = imported.experiment
    size = f"{count(len(experiment.variants), 'variant')} × {count(len(experiment.prompts), 'prompt')}"
    print(f"{imported.file}: {size}")
    for note in imported.notes:
        print(f"- {printable(note)}")
    if imported.batch:
        display.say(f"Next: bench report {short_path(imported.batch.folder)}")
    else:
        display.say(f"Next: bench run {imported.file} --rehearse --judge")


@app.command()
def export(
    batch: BatchName = None,
    format: Annotated[
        Literal["csv", "jsonl", "summary", "judge"] | None,
        Option(
            "--format",
            "-f",
            help="csv (the default) and jsonl hold scores. summary and judge are acp-harness's formats.",
        ),
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Default: standard output.")] = None,
    variant: Annotated[str | None, Option(metavar="NAME", help="Only this variant's runs.")] = None,
    force: Force = False,
) -> None:
    """Write a batch's scores or transcripts for other tools."""
    display = begin()
    from bench.workflows.export import export

    try:
        for file in export(batch, format, output, variant=variant, force=force, observer=display):
            print(file)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
