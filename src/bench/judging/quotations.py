"""Finding and cutting text that repeats the configuration."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

from bench.instructions.markdown import SENTENCE_END
from bench.metrics.prose import SOUTHEAST_ASIAN, UNSPACED

GAP = "[…]"
# Lengths are in twelfths of a word, since scripts without spaces are compared character by character.
WORD = 12
IDEOGRAPH = 6
SYLLABLE = 3
PHRASE = 7 * WORD  # a shorter echo of part of a rule is behaviour to be judged, not a quotation
SHORTEST_INSIDE_A_LINE = 4 * WORD
SHORTEST_LINE = 12  # letters, of which a word in a script without spaces counts as five

# Vowel signs and accents, which `\w` leaves out, though they are part of their word.
MARKS = "".join(letter for letter in map(chr, range(0x300, 0x2000)) if unicodedata.category(letter).startswith("M"))
CHARACTER = re.compile(f"[{UNSPACED}{SOUTHEAST_ASIAN}]")
PHONETIC = re.compile(f"[\u3041-\u30ff\uff66-\uff9f{SOUTHEAST_ASIAN}]")
TOKEN = re.compile(rf"{CHARACTER.pattern}[{MARKS}]*|(?:[^\W_{UNSPACED}{SOUTHEAST_ASIAN}]+[{MARKS}\u200c\u200d]*)+")
SENTENCE_BREAK = re.compile(rf"{SENTENCE_END.pattern}|(?<=[\u0964\u061f\u06d4\u104b\u17d4])")
LITERAL = re.compile(
    r"(?s:(?:```|~~~)[^\n]*\n(.*?)(?:```|~~~))|`([^`]+)`|[\"“「]([^\"”」]+)[\"”」]|(?<!\w)'(.+?)'(?!\w)"
)


class Quotations:
    def __init__(self) -> None:
        self.phrases: set[tuple[str, ...]] = set()
        self.lines: set[tuple[str, ...]] = set()  # and sentences, that are shorter than a phrase
        self.line_lengths: dict[str, set[int]] = defaultdict(set)  # by first word

    def learn(self, text: str) -> None:
        words = _words(text)
        self.phrases.update(words[start:end] for start, end in enumerate(_phrase_ends(words)) if end)
        for line in text.splitlines():
            for part in (line, *SENTENCE_BREAK.split(line)):
                words = _words(re.sub(r"^\W*\d+\W", "", part))
                if _letters(words) >= SHORTEST_LINE and _length(words) < PHRASE:
                    self.lines.add(words)
                    self.line_lengths[words[0]].add(len(words))

    def cut(self, text: str, given: "Given") -> str:
        """Replace each quotation with a gap. What is `given` stays, since every variant has it."""
        tokens = list(TOKEN.finditer(text))
        words = tuple(token[0].casefold() for token in tokens)
        quoted = [False] * len(words)
        for start, end in self._matches(words):
            quotation = words[start:end]
            is_whole_line = _is_alone(text, tokens[start].start(), tokens[end - 1].end())
            if (is_whole_line or _length(quotation) >= SHORTEST_INSIDE_A_LINE) and not given.holds(quotation):
                quoted[start:end] = [True] * len(quotation)
        pieces = []
        position = 0
        for index, token in enumerate(tokens):
            if quoted[index]:
                opens_quotation = index == 0 or not quoted[index - 1]
                if opens_quotation:
                    pieces += [text[position : token.start()], GAP]
                position = token.end()
        return "".join(pieces) + text[position:]

    def _matches(self, words: tuple[str, ...]) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each phrase or line that has been learnt."""
        for start, end in enumerate(_phrase_ends(words)):
            if end and words[start:end] in self.phrases:
                yield start, end
            for length in self.line_lengths.get(words[start], ()):
                if start + length <= len(words) and words[start : start + length] in self.lines:
                    yield start, start + length


class Given:
    """Text that any run might rightly repeat: its prompt, and the expected answer."""

    def __init__(self, text: str) -> None:
        self._words = f" {' '.join(_words(text))} "

    def holds(self, words: Iterable[str]) -> bool:
        return f" {' '.join(words)} " in self._words

    def mentions(self, name: str) -> bool:
        return self.holds(_words(name))


def _words(text: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in TOKEN.findall(text))


def _weight(word: str) -> int:
    if word.isascii() or not CHARACTER.match(word):
        return WORD
    return SYLLABLE if PHONETIC.match(word) else IDEOGRAPH


def _length(words: Iterable[str]) -> int:
    return sum(map(_weight, words))


def _letters(words: tuple[str, ...]) -> float:
    """Count the letters as if all the words were written with an alphabet and spaces."""
    return sum(len(word) + 1 if _weight(word) == WORD else 6 * _weight(word) / WORD for word in words) - 1


def _phrase_ends(words: tuple[str, ...]) -> list[int | None]:
    """For each word, find where the phrase that it begins would end. None if the text ends first."""
    lengths = [0, *accumulate(map(_weight, words))]
    ends = (bisect_left(lengths, length + PHRASE) for length in lengths[:-1])
    return [end if end < len(lengths) else None for end in ends]


def _is_alone(text: str, start: int, end: int) -> bool:
    """Say whether a passage has no other words on its line."""
    before = text[max(0, start - 80) : start].rpartition("\n")[2]
    after = text[end : end + 80].partition("\n")[0]
    return not re.search(r"[^\W\d_]", before + after)


def literals(text: str) -> str:
    """Extract what a rule puts in quotes or code, such as a sign-off. To repeat that is to obey, not to quote."""
    return "\n".join("".join(groups) for groups in LITERAL.findall(text))


def is_quoted_from(evidence: str, texts: Iterable[str]) -> bool:
    """Say whether the texts hold the evidence word for word, whatever its case, punctuation and markup.

    An ellipsis or a new line may join several passages.
    """
    whole = "\n".join(texts)
    source = Given(whole)
    for passage in re.split(r"\[?(?:…|\.\.\.)\]?|\n", evidence):
        words = _words(passage)
        is_there = source.holds(words) if words else passage.strip().strip('"') in whole
        if not is_there:
            return False
    return True
