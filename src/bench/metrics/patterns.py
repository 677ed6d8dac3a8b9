"""The user's regular expressions, with a time limit. One such as `^(\\w+\\s?)+$` can take years on a long line."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from bench.errors import InputError

if TYPE_CHECKING:
    import regex

T = TypeVar("T")
SECONDS = 1.0  # for one text
MAX_TIMEOUTS = 3  # then the pattern is given up, or a large batch would wait a second for each run
SIMPLER = "Write it without a repeat inside a repeat."
# In Python's syntax `{e}` is plain text, but `regex` would take it for fuzzy matching. The group is what must stay.
LITERAL_BRACE = re.compile(r"(\\N\{|\\.|\{(?:\d+|\d*,\d*)\})|\{", re.DOTALL)


class Patterns:
    """Runs regular expressions. Each method returns None if that takes too long."""

    def __init__(self) -> None:
        self.too_slow: dict[str, set[int]] = defaultdict(set)  # by pattern, the hashes of those texts

    def occurs(self, pattern: str, text: str) -> bool | None:
        return self._in_time(pattern, text, lambda compiled: bool(compiled.search(text, timeout=SECONDS)))

    def count(self, pattern: str, texts: list[str]) -> int | None:
        def matches(compiled: "regex.Pattern[str]") -> int:
            return sum(len(compiled.findall(text, timeout=SECONDS)) for text in texts)

        return self._in_time(pattern, "\n".join(texts), matches)

    def _in_time(self, pattern: str, text: str, ask: "Callable[[regex.Pattern[str]], T]") -> T | None:
        slow_texts = self.too_slow.get(pattern, set())
        if len(slow_texts) >= MAX_TIMEOUTS or hash(text) in slow_texts:
            return None
        try:
            return ask(_compiled(pattern))
        except (TimeoutError, MemoryError):
            self.too_slow[pattern].add(hash(text))
            return None


@cache
def _compiled(pattern: str) -> "regex.Pattern[str]":
    import regex  # Python's own `re` can't be stopped

    try:
        return regex.compile(LITERAL_BRACE.sub(lambda match: match[1] or r"\{", pattern), re.MULTILINE | regex.VERSION0)
    except regex.error as error:
        raise InputError(f"{pattern!r} isn't a valid regular expression ({error}). Escape its symbols.") from None
