"""Writes the pages that come from the code. The tests fail if they are out of date."""

from pathlib import Path

from typer.testing import CliRunner

from bench.cli.commands import app
from bench.experiment.schema.json_schema import json_schema


def help_of(*command):
    text = CliRunner().invoke(app, [*command, "--help"], prog_name="bench", terminal_width=110).output
    page = f"## {' '.join(['bench', *command])}\n\n```text\n{text}```\n"
    names = [line.split()[0] for line in text.partition("Commands:\n")[2].splitlines()]
    return "\n".join([page, *(help_of(*command, name) for name in names)])


def pages():
    opening = (
        "# Command reference\n\nWritten from `--help` by `make docs`. [Commands](commands.md) has the overview.\n\n"
    )
    return {"reference.md": opening + help_of(), "experiment.schema.json": json_schema()}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text)
