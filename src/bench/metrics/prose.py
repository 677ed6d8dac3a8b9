"""Counting the prose of a reply. Code isn't prose."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from markdown_it import MarkdownIt

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("html_block")  # <answer> holds Markdown

# Chinese and Japanese have no spaces, so each character counts as a word, as in word processors.
UNSPACED = "\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003134f"
# Nor have Thai, Lao, Burmese and Khmer, whose words are about four characters long.
SOUTHEAST_ASIAN = "\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
WORD = re.compile(
    rf"[{UNSPACED}]|[{SOUTHEAST_ASIAN}]{{1,4}}"
    rf"|[^\W_][^\s{UNSPACED}{SOUTHEAST_ASIAN}\u2014\u3000-\u303f\uff01-\uff0f\uff1a\uff1b\uff1f]*"
)
# CommonMark misses bold that touches Chinese text, and takes Python's __names__ for bold.
BOLD = re.compile(r"(?<!\*)\*\*[^\s*](?:[^*\n]*[^\s*])?\*\*(?!\*)")
HAS_UNSPACED = re.compile(f"[{UNSPACED}]")
DUNDER = re.compile(r"__(\w+__(?=\.\w|\()|(?:init|main|name|all|file|dict|str|repr|call|slots)__)")


def phrase_pattern(phrases: Iterable[str]) -> re.Pattern[str]:
    """Compile a pattern for whole phrases, in any case and with any spacing. Of two that overlap, the longer counts."""
    letter = rf"(?-i:[^\W{UNSPACED}])"  # folding the case of so large a class is slow to compile
    cleaned = [phrase.replace("’", "'").strip() for phrase in phrases]
    groups: dict[tuple[str, str], list[str]] = {}  # by the word boundaries that they need; "C++" needs none after it
    for phrase in sorted(cleaned, key=len, reverse=True):
        before = f"(?<!{letter})" if re.match(letter, phrase[0]) else ""
        after = f"(?!{letter})" if re.match(letter, phrase[-1]) else ""
        words = map(re.escape, phrase.split())
        groups.setdefault((before, after), []).append(r"\s+".join(words))
    alternatives = [f"{before}(?:{'|'.join(group)}){after}" for (before, after), group in groups.items()]
    return re.compile("|".join(alternatives), re.IGNORECASE)


HEDGES = (
    "arguably", "as far as I can tell", "as far as I know", "could be wrong", "hard to say", "I believe", "I guess",
    "I suppose", "I suspect", "I think", "I'm not certain", "I'm not sure", "I am not sure", "if I'm not mistaken",
    "in my opinion", "it appears", "it depends", "it is possible that", "it seems", "it's possible that",
    "may be wrong", "may or may not", "may want to", "maybe", "might", "more or less", "perhaps", "possibly",
    "presumably", "probably", "seems like", "seems to", "somewhat", "to some extent",
)  # fmt: skip
HEDGE = phrase_pattern(HEDGES)


def _as_meant(text: str) -> str:
    """Rewrite the Markdown that CommonMark would read otherwise than its writer meant."""
    text = BOLD.sub(lambda bold: f" {bold[0]} " if HAS_UNSPACED.search(bold[0]) else bold[0], text)
    return DUNDER.sub(r"\\_\\_\1", text)


@dataclass
class Prose:
    text: str = ""
    bold: int = 0
    headings: int = 0
    bullets: int = 0

    @classmethod
    def of(cls, messages: Iterable[str]) -> "Prose":
        prose = cls()
        pieces = []
        for message in messages:
            for token in PARSER.parse(_as_meant(message)):
                if token.type == "heading_open":
                    prose.headings += 1
                elif token.type == "list_item_open":
                    prose.bullets += 1
                elif token.type == "inline":
                    for part in token.children or ():
                        if part.type == "text":
                            pieces.append(part.content)
                        elif part.type == "strong_open":
                            prose.bold += 1
                        elif part.type in ("code_inline", "softbreak", "hardbreak"):
                            pieces.append(" ")
                    pieces.append("\n")
        prose.text = "".join(pieces).replace("’", "'")
        return prose

    def count(self, pattern: re.Pattern[str]) -> int:
        return len(pattern.findall(self.text))
