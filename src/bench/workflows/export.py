"""A batch in formats that other tools read."""

import io
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TextIO

from bench.analysis.scores.from_batch import Scorer
from bench.content.atomic import replacing, users_file
from bench.content.csv_reader import chosen
from bench.errors import InputError
from bench.interop import acp_harness, score_tables
from bench.progress import Observer
from bench.store.results import find_batch
from bench.workflows.scores import scorer_of
from bench.workflows.support.inputs import BatchName
from bench.workflows.support.outputs import keep_out_of_git, write_files

Format = Literal["csv", "jsonl", "summary", "judge"]


def export(
    batch: BatchName = None,
    format: Format | None = None,
    output: PathLike[str] | str | None = None,
    *,
    variant: str | None = None,
    force: bool = False,
    observer: Observer | None = None,
) -> list[Path]:
    """Export a batch, and return the files written. Without `output`, one-file formats go to standard output."""
    batch = find_batch(batch)
    observer = observer or Observer()
    scorer = scorer_of(batch, observer)
    variant = chosen("variant", variant, batch.experiment.variant_names)
    if not batch.finished_keys():
        raise InputError(f"{batch.id} has no finished runs. Make some with `bench resume`.")
    if str(output) == "-":
        output = None
    if not format:
        format = "jsonl" if str(output).lower().endswith((".jsonl", ".ndjson")) else "csv"
    files = [Path(output)] if output else []
    if format == "judge":
        name = str(output or Path("reports", batch.id, "judge"))
        stem = name.removesuffix(".md").removesuffix(".jsonl").removesuffix(".full")
        files = [Path(f"{stem}.md"), Path(f"{stem}.full.jsonl")]
    if output and not force:
        for file in files:
            if users_file(file).exists():
                raise InputError(f"{file} exists, and is left as it is. Name another file with -o, or add --force.")

    with ExitStack() as stack:
        if output:
            outs = [stack.enter_context(_opened(file)) for file in files]
        elif files:
            outs = stack.enter_context(_among_the_reports(files, force=force))
        else:
            outs = [sys.stdout]
        _write(scorer, format, variant, outs)
    for note in scorer.notes():
        observer.say(note)
    return files


def _write(scorer: Scorer, format: Format, variant: str | None, outs: Sequence[TextIO]) -> None:
    if format == "csv":
        score_tables.write_csv(score_tables.rows(scorer, variant), outs[0])
    elif format == "jsonl":
        outs[0].writelines(map(_line, score_tables.rows(scorer, variant)))
    elif format == "summary":
        for record in acp_harness.records(scorer, variant):
            outs[0].write(_line(acp_harness.summary_of(record)))
    else:
        page, full = outs
        if scorer.batch.header.simulated:
            page.write("> Simulated: no model wrote these replies.\n\n")
        for record in acp_harness.records(scorer, variant):
            page.write(acp_harness.markdown_of(record))
            full.write(_line(record))


@contextmanager
def _among_the_reports(files: list[Path], *, force: bool) -> Iterator[list[TextIO]]:
    texts = [io.StringIO(newline="") for _ in files]
    yield list(texts)
    keep_out_of_git(files[0].parent)
    data = {file.name: text.getvalue().encode(errors="replace") for file, text in zip(files, texts, strict=True)}
    write_files(files[0].parent, data, force=force)


def _line(record: dict[str, Any]) -> str:
    return json.dumps(record) + "\n"  # in ASCII, so that no reader takes a character in it for a line's end


@contextmanager
def _opened(file: Path) -> Iterator[TextIO]:
    file.parent.mkdir(parents=True, exist_ok=True)
    with (
        replacing(users_file(file)) as partial,
        partial.open("x", encoding="utf-8", errors="replace", newline="") as out,
    ):
        yield out
