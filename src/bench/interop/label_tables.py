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
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(["pair", "first", "second", *axes])
    for pair in pairs:
        writer.writerow([pair.id, as_text(shown(pair.first)), as_text(shown(pair.second)), *[""] * len(axes)])
    return "\ufeff" + out.getvalue()  # without the mark, Excel doesn't read UTF-8


def read_labels(path: Path, pairs: Sequence[Pair]) -> Iterator[tuple[Pair, str, Choice]]:
    """Read the choices in a file. A row names its pair by id, or by prompt, sample and variants.

    Its choices are in a column for each axis, or in the columns `axis` and `choice`.
    """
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
        if is_long:
            cells = {column_name(row.get("axis", "")): row.get("choice", "")}
        else:
            cells = {column: row.get(column, "") for column in axes}
        place = SourceLocation(path, line=line)
        for column, cell in cells.items():
            if not cell:
                continue
            pair, choices = _by_id(row, by_id, place) if row.get("pair") else _by_variants(row, by_prompt, place)
            axis = axes.get(column, column)
            if not axis and len(pair.axes) == 1:
                [axis] = pair.axes
            if axis not in pair.axes:
                raise place.error(f"this pair isn't judged on {axis!r}. {suggestion(axis, pair.axes)}")
            if cell.casefold() not in choices:
                raise place.error(f"{cell!r:.40} isn't a choice. Use one of: {listing(choices, 20)}.")
            yield pair, axis, choices[cell.casefold()]


def _by_id(row: dict[str, str], pairs: dict[str, Pair], place: SourceLocation) -> tuple[Pair, dict[str, Choice]]:
    pair = pairs.get(row["pair"].lower())
    if pair is None:
        raise place.error(f"this batch has no {row['pair']!r:.40}. Name the batch that the file was exported from.")
    return pair, WORDS


def _by_variants(
    row: dict[str, str], pairs: dict[tuple[str, str], list[Pair]], place: SourceLocation
) -> tuple[Pair, dict[str, Choice]]:
    """Find a row's pair, and what each word means for it.

    1 and 2 mean the variants in the row's own `first` and `second`. A variant's name needs neither column.
    """
    named = [name.casefold() for name in (row.get("first"), row.get("second")) if name]
    prompt = row.get("prompt", "").casefold()
    sample = row.get("sample", "").removesuffix(".0") or "1"
    fitting = [pair for pair in pairs.get((prompt, sample), ()) if set(named) <= _sides(pair).keys()]
    if len(fitting) != 1:
        problem = "several pairs fit this row" if fitting else "no pair of a variant and the baseline fits this row"
        raise place.error(f"{problem}. Check `prompt` and `sample`, and name the variants in `first` and `second`.")
    [pair] = fitting
    sides = _sides(pair)
    meanings: dict[Choice, Choice] = {"tie": "tie", "skip": "skip"}
    if len(named) == 2:
        meanings["first"] = sides[named[0]]
        meanings["second"] = sides[named[1]]
    choices = {word: meanings[choice] for word, choice in WORDS.items() if choice in meanings}
    return pair, choices | sides


def _sides(pair: Pair) -> dict[str, Choice]:
    return {pair.first.variant.casefold(): "first", pair.second.variant.casefold(): "second"}


def read_choices(path: Path) -> list[RaterAgreement]:
    """Compare any judges' choices with a person's, from a table with a row for each judge, pair and order."""
    table = read_table(path, [("human_choice", "pair")])
    if not {"human_choice", "judge_choice"} <= set(table.columns):
        raise SourceLocation(path).error(
            "this lacks `human_choice` or `judge_choice`. For a batch's pairs, use --labels."
        )
    choices: dict[tuple[str, str], dict[object, list[tuple[str, str | None]]]] = defaultdict(lambda: defaultdict(list))
    for line, row in table.rows:
        place = SourceLocation(path, line=line)
        human_word = row.get("human_choice", "").lower()
        judge_word = row.get("judge_choice", "").lower()
        for word in (human_word, judge_word):
            if word not in WORDS and word not in NO_CHOICE:
                raise place.error(f"{word!r:.40} isn't a choice. Use 1, 2 or tie, or 0 for no answer.")
        if WORDS.get(human_word, "skip") == "skip":
            continue
        judge = row.get("judge") or row.get("variant") or "the judge"
        axis = row.get("axis") or "overall"
        pair = row.get("pair") or row.get("prompt")
        orders = choices[judge, axis][pair or line]
        orders.append((WORDS[human_word], WORDS.get(judge_word)))
        if len(orders) > 2 or orders[0][0] != orders[-1][0]:
            raise place.error(
                f"{pair!r} isn't one pair in two orders with one human choice. Give each pair its own `pair`."
            )
    if not choices:
        raise SourceLocation(path).error("no row has a `human_choice`. Fill some in.")
    return [of_choices(judge, axis, list(pairs.values())) for (judge, axis), pairs in choices.items()]
