"""Choices between pairs, to and from CSV files."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from bench.analysis.judge.agreement import of_choices
from bench.analysis.summary.judge import RaterAgreement
from bench.content.csv_escape import as_text
from bench.content.csv_reader import column_name, read_table
from bench.content.yaml_reader import SourceLocation
from bench.judging.human_pairs import Pair
from bench.judging.judgements import RunRef
from bench.text import listing, suggestion

Choice = Literal["first", "second", "tie", "skip", "undone"]
WORDS: dict[str, Choice] = {
    **dict.fromkeys(("1", "1.0", "a", "first", "left"), "first"),
    **dict.fromkeys(("2", "2.0", "b", "second", "right"), "second"),
    **dict.fromkeys(("t", "tie", "equal", "same", "="), "tie"),
    **dict.fromkeys(("s", "skip"), "skip"),
}
NO_CHOICE = ("", "0", "0.0", "na", "n/a", "nan", "none", "null")


def blank_table(pairs: Sequence[Pair], axes: Sequence[str], shown: Callable[[RunRef], str]) -> str:
    writer = csv.writer(out := io.StringIO())
    writer.writerow(["pair", "first", "second", *axes])
    for pair in pairs:
        writer.writerow([pair.id, as_text(shown(pair.first)), as_text(shown(pair.second)), *[""] * len(axes)])
    return "\ufeff" + out.getvalue()  # without the mark, Excel doesn't read UTF-8


def read_labels(path: Path, pairs: Sequence[Pair]) -> Iterator[tuple[Pair, str, Choice]]:
    """A row names its pair by id, or by prompt, sample and variants. Its choices are in a column for each axis."""
    table = read_table(path, [("pair", "prompt")])
    axes = {column_name(axis): axis for pair in pairs for axis in pair.axes}
    is_long = "choice" in table.columns
    if not is_long and not axes.keys() & set(table.columns):
        raise SourceLocation(path).error(f"no column holds choices. Name one after an axis: {listing(axes.values())}.")
    by_id = {pair.id: pair for pair in pairs}
    by_prompt: dict[tuple[str, str], list[Pair]] = defaultdict(list)
    for pair in pairs:
        by_prompt[pair.first.prompt.casefold(), str(pair.first.sample)].append(pair)
    for line, row in table.rows:
        cells = (
            {column_name(row.get("axis", "")): row.get("choice", "")} if is_long else {a: row.get(a, "") for a in axes}
        )
        for column, cell in ((column, cell) for column, cell in cells.items() if cell):
            place = SourceLocation(path, line=line)
            pair, sides = _by_id(row, by_id, place) if row.get("pair") else _by_variants(row, by_prompt, place)
            axis = axes.get(column) or (next(iter(pair.axes)) if not column and len(pair.axes) == 1 else column)
            if axis not in pair.axes:
                raise place.error(f"this pair isn't judged on {axis!r}. {suggestion(axis, pair.axes)}")
            if (choice := sides.get(cell.casefold())) is None:
                raise place.error(f"{cell!r:.40} isn't a choice. Use one of: {listing(sides, 20)}.")
            yield pair, axis, choice


def _by_id(row: dict[str, str], pairs: dict[str, Pair], place: SourceLocation) -> tuple[Pair, dict[str, Choice]]:
    if (pair := pairs.get(row["pair"].lower())) is None:
        raise place.error(f"this batch has no {row['pair']!r:.40}. Name the batch that the file was exported from.")
    return pair, WORDS


def _by_variants(
    row: dict[str, str], pairs: dict[tuple[str, str], list[Pair]], place: SourceLocation
) -> tuple[Pair, dict[str, Choice]]:
    """Here 1 and 2 mean the row's own `first` and `second`. A variant's name needs neither."""
    named = [name.casefold() for name in (row.get("first"), row.get("second")) if name]
    found = [
        (pair, sides)
        for pair in pairs.get((row.get("prompt", "").casefold(), row.get("sample", "").removesuffix(".0") or "1"), ())
        if set(named)
        <= (sides := {pair.first.variant.casefold(): "first", pair.second.variant.casefold(): "second"}).keys()
    ]
    if len(found) != 1:
        problem = "several pairs fit this row" if found else "no pair of a variant and the baseline fits this row"
        raise place.error(f"{problem}. Check `prompt` and `sample`, and name the variants in `first` and `second`.")
    pair, by_name = found[0]
    order = dict(zip(("first", "second"), (by_name[name] for name in named), strict=False)) if len(named) == 2 else {}
    meanings = {word: order.get(choice, choice) for word, choice in WORDS.items() if order or choice in ("tie", "skip")}
    return pair, {word: WORDS[meaning] for word, meaning in (meanings | by_name).items()}


def read_choices(path: Path) -> list[RaterAgreement]:
    """Any judges' choices beside a person's: a row for each judge, pair and order."""
    table = read_table(path, [("human_choice", "pair")])
    if not {"human_choice", "judge_choice"} <= set(table.columns):
        raise SourceLocation(path).error(
            "this lacks `human_choice` or `judge_choice`. For a batch's pairs, use --labels."
        )
    found: dict[tuple[str, str], dict[object, list[tuple[str, str | None]]]] = defaultdict(lambda: defaultdict(list))
    for line, row in table.rows:
        human, judge = (row.get(column, "").lower() for column in ("human_choice", "judge_choice"))
        if odd := next((cell for cell in (human, judge) if cell not in (*WORDS, *NO_CHOICE)), None):
            raise SourceLocation(path, line=line).error(
                f"{odd!r:.40} isn't a choice. Use 1, 2 or tie, or 0 for no answer."
            )
        if WORDS.get(human, "skip") != "skip":
            who, pair = row.get("judge") or row.get("variant") or "the judge", row.get("pair") or row.get("prompt")
            orders = found[who, row.get("axis") or "overall"][pair or line]
            orders.append((WORDS[human], WORDS.get(judge)))
            if len(orders) > 2 or orders[0][0] != orders[-1][0]:
                raise SourceLocation(path, line=line).error(
                    f"{pair!r} isn't one pair in two orders with one human choice. Give each pair its own `pair`."
                )
    if not found:
        raise SourceLocation(path).error("no row has a `human_choice`. Fill some in.")
    return [of_choices(judge, axis, list(pairs.values())) for (judge, axis), pairs in found.items()]
