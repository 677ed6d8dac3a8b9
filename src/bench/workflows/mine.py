"""Drawing prompts and setpoints from the user's own history."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any

from bench.content.atomic import users_file, write_atomically
from bench.content.files import locate, user_config_folder
from bench.content.yaml_writer import as_yaml
from bench.errors import InputError
from bench.metrics.measure import MetricComputer
from bench.mining import prompts as mining
from bench.mining.history import History, HistoryFilter
from bench.store.results import find_batch
from bench.text import count, listing, number, period, short_path
from bench.workflows.support.inputs import BatchName, load

AnyPath = PathLike[str] | str


@dataclass(frozen=True)
class Mined:
    files: list[Path]
    lines: list[str]  # what was found, for a person to read


def mine_prompts(
    output: AnyPath = "mined.jsonl",
    *,
    source: AnyPath | None = None,
    projects: Sequence[str] = (),
    since: date | None = None,
    until: date | None = None,
    size: int = 20,
    sequences: int = 4,
    standalone: bool = False,
    force: bool = False,
) -> Mined:
    """Write a core set of prompts to `output`, and beside it a reserve and some multi-turn sequences."""
    core = Path(output)
    files = [core, *(core.with_name(f"{core.stem}.{part}{core.suffix}") for part in ("reserve", "sequences"))]
    history = _history(source, files, (".jsonl", ".json", ".yaml", ".yml"), force=force)
    wanted = _filter(projects, since, until)
    mined = mining.mine_prompts(history, wanted, size, sequences, standalone=standalone)
    lines = _describe(mined)
    if not mined.core:
        fix = "Widen --project, --since or --until." if projects or since or until else "Try another --from."
        raise InputError(f"found nothing to replay in {short_path(history.source)}. {' '.join(lines)} {fix}")
    written = []
    for file, entries in zip(files, (mined.core, mined.reserve, mined.sequences), strict=True):
        if entries:
            _write(file, entries)
            written.append(file)
        else:
            file.unlink(missing_ok=True)  # under --force, it would be stale
    return Mined(written, lines)


def _describe(mined: mining.MinedPrompts) -> list[str]:
    funnel = mined.funnel
    lines = [f"Prompts: {funnel.raw:,} raw, {funnel.replayable:,} replayable, {len(mined.core):,} chosen."]
    if funnel.days:
        logged = f"; {funnel.only_in_log:,} came from history.jsonl alone" if funnel.only_in_log else ""
        lines.append(f"Dates covered: {period(funnel.days)}, in {count(funnel.projects, 'project')}{logged}.")
    if funnel.set_aside:
        reasons = [f"{prompts:,} {reason}" for reason, prompts in funnel.set_aside.most_common()]
        lines.append(f"Set aside: {listing(reasons)}.")
    if funnel.duplicates:
        lines.append(f"Skipped {count(funnel.duplicates, 'duplicate')}, exact or near.")
    if mined.reserve or mined.sequences:
        sequences = count(len(mined.sequences), "multi-turn sequence")
        lines.append(f"Also: {len(mined.reserve):,} in reserve, and {sequences}.")
    if funnel.with_repository:
        lines.append(f"With their repository as it was then: {funnel.with_repository:,}.")
    if funnel.approximate:
        lines.append(f"With the current branch as it was then, since their own is gone: {funnel.approximate:,}.")
    if funnel.without_repository:
        lines.append(
            f"Needing a repository that wasn't found: {funnel.without_repository:,}. Remove them, or use --standalone."
        )
    if funnel.secrets:
        lines.append(f"Redacted {count(funnel.secrets, 'secret')}.")
    if funnel.damaged_lines:
        lines.append(f"Skipped {count(funnel.damaged_lines, 'damaged line')}.")
    return lines


def mine_setpoints(
    output: AnyPath = "mined-setpoints.yaml",
    *,
    source: AnyPath | None = None,
    projects: Sequence[str] = (),
    since: date | None = None,
    until: date | None = None,
    model: str | None = None,
    experiment: AnyPath | None = None,
    batch: BatchName = None,
    variant: str | None = None,
    force: bool = False,
) -> Mined:
    """Measure the per-turn metrics of the history, with `experiment`'s own too, or of one variant of a batch."""
    from bench.mining.setpoints import from_batch, from_history  # which loads SciPy

    file = Path(output)
    suffixes = (".yaml", ".yml", ".json")
    if batch is None and variant is None:
        history = _history(source, [file], suffixes, force=force)
        computer = MetricComputer(load(experiment).scoring.metrics if experiment else {})
        setpoints = from_history(history, _filter(projects, since, until), model, computer)
    elif source or projects or since or until or model or experiment:
        raise InputError("--batch and --variant measure a batch, and the other options a history. Choose one.")
    else:
        _check_free([file], suffixes, force=force)
        setpoints = from_batch(find_batch(batch), variant)
    _write(file, setpoints.document())
    lines = [f"{setpoints.name}.", *setpoints.about]
    for name, figures in setpoints.metrics.items():
        line = f"{name}: {number(figures['value'])}"
        if "low" in figures:
            line += f" (95% interval {number(figures['low'])} to {number(figures['high'])})"
        lines.append(line)
    return Mined([file], lines + setpoints.remarks)


def _filter(projects: Sequence[str], since: date | None, until: date | None) -> HistoryFilter:
    if since and until and since > until:
        raise InputError(f"--since {since} is after --until {until}. Swap them.")
    return HistoryFilter(projects, since, until)


def _history(source: AnyPath | None, files: list[Path], suffixes: Sequence[str], *, force: bool) -> History:
    _check_free(files, suffixes, force=force)
    history = History(user_config_folder() if source is None else locate(str(source), Path.cwd()))
    for file in files:
        if file.name == "history.jsonl" or file.resolve() == history.source:
            raise InputError(f"{file} could be the history itself. Choose another name.")
    return history


def _check_free(files: list[Path], suffixes: Sequence[str], *, force: bool) -> None:
    if files[0].suffix.lower() not in suffixes:
        raise InputError(f"can't tell the format of {files[0].name}. End its name in one of: {listing(suffixes)}.")
    for file in files:
        if not force and os.path.lexists(file):
            raise InputError(f"{file} exists, and is left as it is. Name another file with -o, or add --force.")


def _write(file: Path, data: Any) -> None:
    match file.suffix.lower():
        case ".jsonl":
            text = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in data)
        case ".json":
            text = json.dumps(data, ensure_ascii=False, indent=2) + "\n"
        case _:
            text = as_yaml(data)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(users_file(file), text.encode(errors="replace"), 0o600)  # as private as the history
