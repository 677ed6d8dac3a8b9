"""An instruction file as rules that can be judged, and taken out, one by one."""

import re
import textwrap
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from markdown_it.token import Token

from bench.content.files import fingerprint
from bench.instructions import markdown

LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
ONLY_TAGS = re.compile(r"\s*(?:</?[A-Za-z][\w.-]*(?:\s[^<>]*)?>\s*)+")
MARKER = re.compile(r"\s*(?:[-*+]|(\d+)[.)])\s+")
ENDS_SENTENCE = re.compile(r"(?<!e\.g)(?<!i\.e)[.!?\u3002\uff01\uff1f][\"'”)*_`]*\s*$")
LEADS_IN = re.compile(r"[:\uff1a][*_]*\s*$|\A\*\*[^*.!]{1,60}\*\*\s*\Z")
DIRECTIVE = re.compile(r"\b(?:never|always|must|don['’]t|do not|avoid)\W+\w", re.IGNORECASE)
CITATION = re.compile(r"\b(?:rule|item|point|step)s? #?(\d+(?:(?:,? and |,? or |, | to |[-–])#?\d+)*)\b", re.IGNORECASE)
INTERRUPTS_PARAGRAPH = re.compile(r" {0,3}(?:[-*+] +\S|1[.)] |#{1,6} |```|~~~|</?\w[^>]*>\s*$)")
LISTS = ("bullet_list_open", "ordered_list_open")


@dataclass
class Rule:
    """A list item with all that is under it, or a paragraph with its examples."""

    lines: list[int]
    block: int  # the first line of the list or paragraph that it is part of
    lead_in: str = ""
    number: str | None = None
    text: str = ""
    sections: list[markdown.Section] = field(default_factory=list)  # outermost first
    key: str = ""  # the same wherever the rule stands, whatever its wrapping or number
    is_structural: bool = False  # it holds an import or half a pair of tags, so that more would go with it

    @property
    def heading(self) -> str:
        return " > ".join(section.title for section in self.sections)


class Outline:
    def __init__(self, text: str) -> None:
        self.mark = "\ufeff" * text.startswith("\ufeff")
        self.lines: list[str] = LINE.findall(text.removeprefix("\ufeff"))
        self._bare = [line.rstrip("\r\n") for line in self.lines]
        self.rules: list[Rule] = []
        self._frames: list[tuple[list[int], range]] = []  # lines that only introduce a stretch of the file
        self._headings: dict[int, int] = {}
        self._imports: set[int] = set()
        plain = "\n".join(self._bare) + "\n"
        self._untagged = _without_tags(plain)
        self._split(markdown.tokens_of("\n".join(self._untagged), markdown.WITHOUT_HTML))
        self._describe([section for section in markdown.sections(plain) if section.end - section.start > 1])

    def _text(self, lines: Collection[int]) -> str:
        return "\n".join(self._bare[line] for line in lines).strip("\n")

    def _span(self, token: Token) -> list[int]:
        assert token.map
        lines = list(range(token.map[0], min(token.map[1], len(self._bare))))
        while len(lines) > 1 and not self._untagged[lines[-1]].strip():
            lines.pop()
        return lines

    def _split(self, tokens: list[Token]) -> None:
        open_to_examples: Rule | None = None
        block, lead_in = 0, ""
        for token in (token for token in tokens if token.map and token.nesting >= 0):
            lines = self._span(token)
            if token.type == "list_item_open" and token.level == 1:
                self.rules.append(Rule(lines, block, lead_in, number=token.info or None))
            if token.level:
                continue
            previous, open_to_examples, block, lead_in = open_to_examples, None, lines[0], ""
            if token.type == "heading_open":
                self._headings[lines[0]] = lines[-1] + 1
            elif token.type in LISTS:
                if previous and LEADS_IN.search(text := " ".join(self._text(previous.lines).split())):
                    *before, lead_in = filter(None, markdown.SENTENCE_END.split(text))
                    # What says more than "here is a list" is a rule of its own, and mustn't go with the list.
                    if before or (text.endswith("**") and ":" not in text and DIRECTIVE.search(text)):
                        lead_in *= bool(before)
                    else:
                        self._frames.append((self.rules.pop().lines, range(lines[0], lines[-1] + 1)))
                        self._imports.update(lines[:1] if markdown.imports(text) else ())
            elif previous and self._illustrates(token, previous):
                previous.lines += range(previous.lines[-1] + 1, lines[-1] + 1)
                open_to_examples = previous
            elif token.type != "hr":
                self.rules += (Rule(part, block) for part in self._parts(token, lines))
                open_to_examples = self.rules[-1]

    def _illustrates(self, token: Token, rule: Rule) -> bool:
        assert token.map
        between = self._text(range(rule.lines[-1] + 1, token.map[0]))
        is_table = self._bare[token.map[0]].lstrip().startswith("|")
        is_announced = token.type == "blockquote_open" and LEADS_IN.search(self._text(rule.lines))
        return not between.strip() and bool(token.type in ("fence", "code_block") or is_table or is_announced)

    def _parts(self, token: Token, lines: list[int]) -> Iterator[list[int]]:
        """A paragraph written a sentence to a line is a list in all but name. Wrapped prose isn't."""
        is_list = all(ENDS_SENTENCE.search(self._bare[line]) or self._is_import([line]) for line in lines[:-1])
        yield from ([line] for line in lines) if token.type == "paragraph_open" and is_list else [lines]

    def _is_import(self, lines: list[int]) -> bool:
        return bool(re.fullmatch(r"(?:[-*+] +)?(?:@\S+\s*)+", self._text(lines).strip()))

    def _describe(self, sections: list[markdown.Section]) -> None:
        rules: list[Rule] = []
        for rule in self.rules:
            text = self._text(rule.lines)
            cited = CITATION.search(text.partition("\n")[0]) if "example" in text[:80].lower() else None
            if markdown.imports(text):
                self._imports.add(rule.lines[0])
            if cited and not MARKER.match(text) and (owner := _numbered(rules, cited[1])):
                owner.lines += rule.lines  # left behind, the example would still teach the rule
            elif not self._is_import(rule.lines) and re.search(r"\w", text):
                rules.append(rule)
        self.rules = rules
        for rule in rules:
            text = self._text(rule.lines)
            marker = MARKER.match(text)
            rule.text = textwrap.dedent(" " * marker.end() + text[marker.end() :] if marker else text).strip()
            rule.sections = [one for one in sections if one.start <= rule.lines[0] < one.end]
            tags = [one for one in sections if one.start not in self._headings]
            rule.is_structural = not self._imports.isdisjoint(rule.lines) or any(
                (one.start in rule.lines) != (one.end - 1 in rule.lines) for one in tags
            )
        wording = [fingerprint(rule.lead_in, rule.text.split())[:10] for rule in rules]
        repeats = Counter(wording)  # under "Do" and under "Don't", the same words are two rules
        for rule, key in zip(rules, wording, strict=True):
            rule.key = key if repeats[key] == 1 else fingerprint(key, rule.heading)[:10]
        for one in (one for one in sections if not DIRECTIVE.search(one.title)):  # such a heading is an order itself
            if one.start in self._headings:
                self._frames.append((list(range(one.start, self._headings[one.start])), range(one.start, one.end)))
            elif all(ONLY_TAGS.fullmatch(line) for line in self._bare[one.start : one.end : one.end - one.start - 1]):
                self._frames.append(([one.start, one.end - 1], range(one.start, one.end)))

    @cached_property
    def _framed(self) -> list[tuple[list[int], list[int]]]:
        """Each frame, with the first lines of what it introduces."""
        starts = sorted([*(rule.lines[0] for rule in self.rules), *self._imports])
        return [
            (frame, starts[bisect_left(starts, stretch.start) : bisect_left(starts, stretch.stop)])
            for frame, stretch in self._frames
        ]

    @cached_property
    def _blocks(self) -> dict[int, int]:
        return {line: rule.block for rule in self.rules for line in rule.lines}

    def cited_by(self, rule: Rule) -> list[Rule]:
        """The rules that this one names by their number."""
        if not CITATION.search(rule.text):
            return []
        earlier = [other for other in self.rules if other.lines[0] < rule.lines[0] or other.block == rule.block]
        spans = re.findall(r"(\d+)(?:(?: to |[-–])#?(\d+))?", " ".join(CITATION.findall(rule.text)))
        numbers = [number for first, last in spans for number in range(int(first), int(last or first) + 1)[:1000]]
        return [found for number in numbers if (found := _numbered(earlier, str(number)))]

    def without(self, removed: Collection[Rule]) -> str:
        """Kept lines stay byte for byte. A heading, lead-in or pair of tags goes with the last rule under it."""
        gone = {line for rule in removed for line in rule.lines}
        gone.update(line for frame, inside in self._framed if inside and gone.issuperset(inside) for line in frame)
        blocks = self._blocks
        kept: list[str] = []
        last = -1
        for number, line in ((number, line) for number, line in enumerate(self.lines) if number not in gone):
            if number > last + 1 and not line.strip() and not (kept and kept[-1].strip()):
                continue  # the blank line that followed what went
            if number > last + 1 and kept and kept[-1].strip() and line.strip():
                are_siblings = blocks.get(last, -1) == blocks.get(number)
                is_closed = last in self._headings or ONLY_TAGS.fullmatch(kept[-1])
                if not (are_siblings or is_closed or INTERRUPTS_PARAGRAPH.match(line)):
                    kept.append(kept[-1].removeprefix(self._bare[last]))  # or the two would run together
            kept.append(line)
            last = number
        return self.mark + "".join(kept)


def _numbered(rules: list[Rule], number: str) -> Rule | None:
    return next((rule for rule in reversed(rules) if rule.number == number), None)


def _without_tags(text: str) -> list[str]:
    """Its lines, with comments and lone tags blanked: CommonMark would take what follows one for HTML."""
    code = markdown.lines_of(markdown.tokens_of(text, markdown.WITHOUT_HTML), "fence")
    comments, lines = markdown.comment_lines(text), text.split("\n")
    for number, line in ((number, line) for number, line in enumerate(lines) if number not in code):
        lines[number] = "" if number in comments or ONLY_TAGS.fullmatch(line) else markdown.spaced_heading(line)
    return lines
