"""Finding and cutting text that repeats the configuration."""

import re
from collections.abc import Iterable, Iterator

from bench.experiment.markdown import SENTENCE_END
from bench.metrics.prose import UNSPACED

GAP = "[…]"
PHRASE_WORDS = 7  # a shorter echo of part of a rule is behaviour to be judged, not a quotation
SHORTEST_LINE = 12  # characters
TOKEN = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
LITERAL = re.compile(
    r"(?s:(?:```|~~~)[^\n]*\n(.*?)(?:```|~~~))|`([^`]+)`|[\"“「]([^\"”」]+)[\"”」]|(?<!\w)'(.+?)'(?!\w)"
)


class Quotations:
    def __init__(self) -> None:
        self.lines: set[tuple[str, ...]] = set()
        self.first_words: set[str] = set()
        self.phrases: set[tuple[str, ...]] = set()

    def learn(self, text: str) -> None:
        self.phrases.update(_phrases(_words(text)))
        for line in text.splitlines():
            for part in (line, *SENTENCE_END.split(line)):
                if len(" ".join(words := _words(re.sub(r"^\W*\d+\W", "", part)))) >= SHORTEST_LINE:
                    self.lines.add(words)
                    self.first_words.add(words[0])

    def cut(self, text: str, given: "Quotations") -> str:
        """Text that the prompt has `given` stays, since every variant has it."""
        tokens = list(TOKEN.finditer(text))
        words = tuple(token[0].casefold() for token in tokens)
        quoted = [False] * len(words)
        for index, word in enumerate(words):
            for length in range(1, PHRASE_WORDS + 1) if word in self.first_words else (PHRASE_WORDS,):
                found = words[index : index + length]
                if (found in self.phrases or found in self.lines) and not given.holds(found):
                    is_whole_line = _is_alone(text, tokens[index].start(), tokens[index + len(found) - 1].end())
                    if len(found) >= 4 or is_whole_line:
                        quoted[index : index + len(found)] = [True] * len(found)
        pieces, position = [], 0
        for index, token in enumerate(tokens):
            if quoted[index]:
                if not (index and quoted[index - 1]):
                    pieces += [text[position : token.start()], GAP]
                position = token.end()
        return "".join(pieces) + text[position:]

    def holds(self, words: tuple[str, ...]) -> bool:
        return words in self.phrases or words in self.lines


def _words(text: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in TOKEN.findall(text))


def _phrases(words: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return (words[start : start + PHRASE_WORDS] for start in range(len(words) - PHRASE_WORDS + 1))


def _is_alone(text: str, start: int, end: int) -> bool:
    before, after = text[max(0, start - 80) : start].rpartition("\n")[2], text[end : end + 80].partition("\n")[0]
    return not re.search(r"[^\W\d_]", before + after)


def literals(text: str) -> str:
    """What a rule puts in quotes or code, such as a sign-off or a command. To repeat that is to obey, not to quote."""
    return "\n".join("".join(found) for found in LITERAL.findall(text))


def is_quoted_from(evidence: str, texts: Iterable[str]) -> bool:
    """Word for word, whatever the case, punctuation and markup. An ellipsis or a new line may join passages."""
    whole = "\n".join(texts)
    words = f" {' '.join(_words(whole))} "
    passages = [passage.strip() for passage in re.split(r"\[?(?:…|\.\.\.)\]?|\n", evidence)]
    return all(f" {' '.join(_words(one))} " in words if _words(one) else one.strip('"') in whole for one in passages)
