"""Small pieces of wording that messages and reports share."""

import difflib
import math
import re
import time
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from pathlib import Path

SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def count_units(prompts: int, units: int) -> str:
    return count(prompts, "prompt") + (f" in {count(units, 'cluster')}" if units < prompts else "")


def tagged(name: str, tag: str, applies: object) -> str:
    """Add a word in brackets to a name, if it applies."""
    return f"{name} ({tag})" if applies else name


def listing(items: Iterable[object], limit: int = 6, separator: str = ", ") -> str:
    names = [str(item) for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return separator.join(names[:limit]) + more


def joined(names: Sequence[str], limit: int = 6) -> str:
    """List names as a sentence does: "a, b and c"."""
    if 1 < len(names) <= limit:
        return f"{', '.join(names[:-1])} and {names[-1]}"
    return listing(names, limit)


def shared_notes(notes: Iterable[tuple[str, str]]) -> list[str]:
    """Turn pairs of a variant and a note into one line for each note."""
    variants: dict[str, dict[str, None]] = {}
    for variant, note in notes:
        variants.setdefault(note, {})[variant] = None
    return [f"{listing(names)}: {note}." for note, names in variants.items()]


def excerpt(text: str, limit: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


def nearest(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[close[0]] if close else None


def suggestion(name: str, choices: Iterable[str]) -> str:
    """Suggest what to write in place of an unknown name."""
    known = list(choices)
    close = nearest(name, known)
    if close:
        return f"Did you mean {close!r}?"
    return f"Use one of: {listing(known, limit=25)}." if known else "There are none to choose from."


def number(value: float | None, *, signed: bool = False, beside: float = 0) -> str:
    """Write three significant digits, or as many decimals as a larger number `beside` it gets. Use no exponent."""
    if value is None:
        return "–"
    size = max(abs(value), beside)
    if (size) < 1e-12:
        return "0"
    decimals = max(0, 2 - math.floor(math.log10(size)))
    text = f"{value:{'+' if signed else ''},.{decimals}f}".replace("-", "−")
    return text.rstrip("0").rstrip(".") if decimals and not beside else text


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount == 0 or amount >= 0.1 else f"${amount:.4f}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def short_path(path: Path | str) -> str:
    """Write a path as the user would type it here."""
    path = Path(path)
    if path.is_relative_to(Path.cwd()):
        return str(path.relative_to(Path.cwd()))
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


def slug(name: str) -> str:
    """Make a name fit for a file name."""
    return re.sub(r"[^A-Za-z0-9._]+", "-", name)[:48].strip("-.") or "x"


def period(days: Collection[date]) -> str:
    return " to ".join(dict.fromkeys(str(pick(days)) for pick in (min, max)))


def clock_time(moment: float) -> str:
    return time.strftime("%a %H:%M", time.localtime(moment))


def printable(text: str) -> str:
    """Make one line, with nothing that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)
