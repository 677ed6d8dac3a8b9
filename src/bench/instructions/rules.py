"""An instruction file as rules that can be judged, and taken out, one by one."""

import re
import textwrap
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection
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
    """An instruction file split into rules.

    Headings, lead-ins and pairs of tags aren't rules. They are frames, which only introduce the rules under them.
    """

    def __init__(self, text: str) -> None:
        self._byte_order_mark = "\ufeff" if text.startswith("\ufeff") else ""
        self.lines: list[str] = LINE.findall(text.removeprefix("\ufeff"))
        self._bare = [line.rstrip("\r\n") for line in self.lines]
        self.rules: list[Rule] = []
        self._frames: list[tuple[list[int], range]] = []  # each frame's lines, and the lines that it introduces
        self._headings: dict[int, int] = {}  # from each heading's first line to the line after it
        self._imports: set[int] = set()  # the first line of each block that has an import
        plain = "\n".join(self._bare) + "\n"
        self._untagged = _without_tags(plain)
        self._split(markdown.tokens_of("\n".join(self._untagged), markdown.WITHOUT_HTML))
        sections = [section for section in markdown.sections(plain) if section.end - section.start > 1]
        self._sift_rules()
        for rule in self.rules:
            self._describe(rule, sections)
        self._assign_keys()
        self._add_section_frames(sections)

    def _text(self, lines: Collection[int]) -> str:
        return "\n".join(self._bare[line] for line in lines).strip("\n")

    def _span(self, token: Token) -> list[int]:
        """List a token's lines, without the blank ones at its end."""
        assert token.map
        lines = list(range(token.map[0], min(token.map[1], len(self._bare))))
        while len(lines) > 1 and not self._untagged[lines[-1]].strip():
            lines.pop()
        return lines

    def _split(self, tokens: list[Token]) -> None:
        """Make a rule of each top-level list item and paragraph."""
        last_paragraph: Rule | None = None  # if it is right above: it may take an example, or lead in to a list
        block = 0
        lead_in = ""
        for token in tokens:
            if not token.map or token.nesting < 0:
                continue
            lines = self._span(token)
            if token.type == "list_item_open" and token.level == 1:
                self.rules.append(Rule(lines, block, lead_in, number=token.info or None))
            if token.level:
                continue
            previous = last_paragraph
            last_paragraph = None
            block = lines[0]
            lead_in = ""
            if token.type == "heading_open":
                self._headings[lines[0]] = lines[-1] + 1
            elif token.type in LISTS:
                if previous:
                    lead_in = self._take_lead_in(previous, lines)
            elif previous and self._illustrates(token, previous):
                previous.lines += range(previous.lines[-1] + 1, lines[-1] + 1)
                last_paragraph = previous
            elif token.type != "hr":
                self.rules += [Rule(part, block) for part in self._parts(token, lines)]
                last_paragraph = self.rules[-1]

    def _take_lead_in(self, paragraph: Rule, list_lines: list[int]) -> str:
        """Return the sentence that introduces a list, if any. A paragraph that says no more becomes a frame."""
        text = " ".join(self._text(paragraph.lines).split())
        if not LEADS_IN.search(text):
            return ""
        *before, lead_in = filter(None, markdown.SENTENCE_END.split(text))
        # What says more than "here is a list" is a rule of its own, and mustn't go with the list.
        if before:
            return lead_in
        if text.endswith("**") and ":" not in text and DIRECTIVE.search(text):
            return ""
        self.rules.pop()
        self._frames.append((paragraph.lines, range(list_lines[0], list_lines[-1] + 1)))
        if markdown.imports(text):
            self._imports.add(list_lines[0])
        return lead_in

    def _illustrates(self, token: Token, rule: Rule) -> bool:
        """Say whether a block is an example for the rule above it: code, a table or an announced quotation."""
        assert token.map
        between = self._text(range(rule.lines[-1] + 1, token.map[0]))
        is_table = self._bare[token.map[0]].lstrip().startswith("|")
        is_announced = token.type == "blockquote_open" and LEADS_IN.search(self._text(rule.lines))
        return not between.strip() and bool(token.type in ("fence", "code_block") or is_table or is_announced)

    def _parts(self, token: Token, lines: list[int]) -> list[list[int]]:
        """Split a paragraph that has one sentence to a line, as if it were a list. Wrapped prose stays whole."""
        is_list = all(ENDS_SENTENCE.search(self._bare[line]) or self._is_import([line]) for line in lines[:-1])
        if token.type == "paragraph_open" and is_list:
            return [[line] for line in lines]
        return [lines]

    def _is_import(self, lines: list[int]) -> bool:
        return bool(re.fullmatch(r"(?:[-*+] +)?(?:@\S+\s*)+", self._text(lines).strip()))

    def _sift_rules(self) -> None:
        """Join each "example for rule N" to that rule, and drop what is only an import or has no words."""
        rules: list[Rule] = []
        for rule in self.rules:
            text = self._text(rule.lines)
            if markdown.imports(text):
                self._imports.add(rule.lines[0])
            illustrated = _illustrated_rule(text, rules)
            if illustrated:
                illustrated.lines += rule.lines  # left behind, the example would still teach the rule
            elif not self._is_import(rule.lines) and re.search(r"\w", text):
                rules.append(rule)
        self.rules = rules

    def _describe(self, rule: Rule, sections: list[markdown.Section]) -> None:
        """Fill in a rule's text and sections, and whether it is structural."""
        text = self._text(rule.lines)
        marker = MARKER.match(text)
        if marker:
            text = " " * marker.end() + text[marker.end() :]
        rule.text = textwrap.dedent(text).strip()
        rule.sections = [section for section in sections if section.start <= rule.lines[0] < section.end]
        tags = [section for section in sections if section.start not in self._headings]
        has_half_a_pair = any((tag.start in rule.lines) != (tag.end - 1 in rule.lines) for tag in tags)
        rule.is_structural = has_half_a_pair or not self._imports.isdisjoint(rule.lines)

    def _assign_keys(self) -> None:
        keys = [fingerprint(rule.lead_in, rule.text.split())[:10] for rule in self.rules]
        repeats = Counter(keys)  # under "Do" and under "Don't", the same words are two rules
        for rule, key in zip(self.rules, keys, strict=True):
            rule.key = key if repeats[key] == 1 else fingerprint(key, rule.heading)[:10]

    def _add_section_frames(self, sections: list[markdown.Section]) -> None:
        for section in sections:
            if DIRECTIVE.search(section.title):  # such a heading is an instruction itself
                continue
            whole = range(section.start, section.end)
            tag_lines = [section.start, section.end - 1]
            if section.start in self._headings:
                heading_lines = list(range(section.start, self._headings[section.start]))
                self._frames.append((heading_lines, whole))
            elif all(ONLY_TAGS.fullmatch(self._bare[line]) for line in tag_lines):
                self._frames.append((tag_lines, whole))

    @cached_property
    def _framed(self) -> list[tuple[list[int], list[int]]]:
        """List each frame's lines, with the first line of each rule and import that it introduces."""
        starts = sorted([*(rule.lines[0] for rule in self.rules), *self._imports])
        return [
            (frame, starts[bisect_left(starts, stretch.start) : bisect_left(starts, stretch.stop)])
            for frame, stretch in self._frames
        ]

    @cached_property
    def _blocks(self) -> dict[int, int]:
        return {line: rule.block for rule in self.rules for line in rule.lines}

    def cited_by(self, rule: Rule) -> list[Rule]:
        """Find the rules that this one names by their number."""
        citations = CITATION.findall(rule.text)
        if not citations:
            return []
        candidates = [other for other in self.rules if other.lines[0] < rule.lines[0] or other.block == rule.block]
        cited = []
        for first, last in re.findall(r"(\d+)(?:(?: to |[-–])#?(\d+))?", " ".join(citations)):
            for number in range(int(first), int(last or first) + 1)[:1000]:
                other = _numbered(candidates, str(number))
                if other:
                    cited.append(other)
        return cited

    def without(self, removed: Collection[Rule]) -> str:
        """Return the text without these rules. A frame goes with its last rule, and other lines stay byte for byte."""
        gone = {line for rule in removed for line in rule.lines}
        for frame, introduced in self._framed:
            if introduced and gone.issuperset(introduced):
                gone.update(frame)
        kept: list[str] = []
        last = -1  # the number of the last line kept
        for number, line in enumerate(self.lines):
            if number in gone:
                continue
            if number > last + 1:  # lines were removed right above this one
                follows_text = bool(kept and kept[-1].strip())
                if not line.strip() and not follows_text:
                    continue  # the blank line that followed them
                if line.strip() and follows_text and self._would_run_together(last, number):
                    line_ending = kept[-1].removeprefix(self._bare[last])
                    kept.append(line_ending)
            kept.append(line)
            last = number
        return self._byte_order_mark + "".join(kept)

    def _would_run_together(self, above: int, below: int) -> bool:
        """Say whether two lines need a blank one between them, to stay in separate blocks."""
        are_siblings = self._blocks.get(above, -1) == self._blocks.get(below)
        is_closed = above in self._headings or ONLY_TAGS.fullmatch(self.lines[above])
        return not (are_siblings or is_closed or INTERRUPTS_PARAGRAPH.match(self.lines[below]))


def _numbered(rules: list[Rule], number: str) -> Rule | None:
    return next((rule for rule in reversed(rules) if rule.number == number), None)


def _illustrated_rule(text: str, earlier: list[Rule]) -> Rule | None:
    """Find the rule that a paragraph like "An example for rule 2:" belongs to."""
    if "example" not in text[:80].lower() or MARKER.match(text):
        return None
    citation = CITATION.search(text.partition("\n")[0])
    return _numbered(earlier, citation[1]) if citation else None


def _without_tags(text: str) -> list[str]:
    """List the lines, with comments and lone tags blanked. CommonMark would take what follows one for HTML."""
    code = markdown.lines_of(markdown.tokens_of(text, markdown.WITHOUT_HTML), "fence")
    comments = markdown.comment_lines(text)
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if number not in code:
            lines[number] = "" if number in comments or ONLY_TAGS.fullmatch(line) else markdown.spaced_heading(line)
    return lines
