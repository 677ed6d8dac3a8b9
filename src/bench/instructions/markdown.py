"""The structure of instruction files: front matter, sections and @imports."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml
from markdown_it import MarkdownIt
from markdown_it.token import Token

PARSER = MarkdownIt("commonmark")
FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
WITHOUT_HTML = MarkdownIt("commonmark").disable("html_block")  # which would swallow the headings right under a tag
OPENING_TAG = re.compile(r"\s*<([A-Za-z][\w.-]*)(?:\s[^<>]*)?>")
CLOSING_TAG = re.compile(r"</([A-Za-z][\w.-]*)>\s*$")
COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])")
MENTION = re.compile(r"(?<!\S)@((?:\\ |[^\s\\])+)")


@dataclass(frozen=True)
class Section:
    """A heading with everything under it, or an XML-style block. `end` is the first line after it."""

    title: str
    start: int
    end: int


def front_matter(text: str) -> dict[str, Any]:
    match = FRONT_MATTER.match(text)
    try:
        fields = yaml.load(match[1], yaml.BaseLoader) if match else None
    except yaml.YAMLError:  # Claude Code forgives unquoted colons, which descriptions are full of
        fields = dict(re.findall(r"^([\w-]+):[ \t]*(.*)", match[1], re.MULTILINE)) if match else None
    return fields if isinstance(fields, dict) else {}


def body(text: str) -> str:
    """What Claude Code shows the model of a file: neither front matter nor comments."""
    text = FRONT_MATTER.sub("", text)
    comments = [token.map for token in PARSER.parse(text) if token.type == "html_block" and token.map]
    lines = text.split("\n")
    for start, end in reversed(comments):
        lines[start:end] = [COMMENT.sub("", "\n".join(lines[start:end]))]
    return "\n".join(lines).strip()


def has_body(text: str) -> bool:
    """Claude Code doesn't load a file without one."""
    return bool(body(text) if "<!--" in text or text.startswith("---") else text.strip())


def estimated_tokens(text: str) -> int:
    """Claude's tokenizer isn't public. This is the usual rule: four ASCII characters, or one other, to a token."""
    plain = len(text.encode("ascii", errors="ignore"))
    return math.ceil(plain / 4) + len(text) - plain


def tokens_of(text: str, parser: MarkdownIt = PARSER) -> list[Token]:
    return parser.parse(FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text))


def lines_of(tokens: list[Token], *types: str) -> set[int]:
    return {line for token in tokens if token.type in types and token.map for line in range(*token.map)}


def comment_lines(text: str) -> set[int]:
    return lines_of([token for token in tokens_of(text) if token.content.lstrip().startswith("<!--")], "html_block")


def spaced_heading(line: str) -> str:
    return re.sub(r"^(#{2,6})(?=[^\s#])", r"\1 ", line)


def sections(text: str) -> list[Section]:
    """As a reader sees them, which is more forgiving than CommonMark."""
    lines = text.split("\n")
    code, comments = lines_of(tokens_of(text, WITHOUT_HTML), "fence"), comment_lines(text)
    found: list[Section] = []
    open_tags: dict[str, list[int]] = {}
    for number, line in ((number, line) for number, line in enumerate(lines) if number not in code):
        opening, closing = OPENING_TAG.match(line), CLOSING_TAG.search(line)
        is_tag = not line.lstrip().startswith("#") and (opening or closing)
        lines[number] = "" if is_tag or number in comments else spaced_heading(line)
        if opening and number not in comments:
            open_tags.setdefault(opening[1], []).append(number)
        if closing and number not in comments and open_tags.get(closing[1]):
            found.append(Section(closing[1], open_tags[closing[1]].pop(), number + 1))
    blocks = list(found)

    tokens = tokens_of("\n".join(lines), WITHOUT_HTML)
    headings = [
        (token.map[0], token.tag, "".join(part.content for part in tokens[index + 1].children or []))
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    for index, (start, level, title) in enumerate(headings):
        end = min((block.end - 1 for block in blocks if block.start < start < block.end), default=len(lines))
        following = next((line for line, rank, _ in headings[index + 1 :] if rank <= level and line < end), end)
        # A heading inside a later block ends this section before that block, so that no tag loses its partner.
        entered = (block.start for block in blocks if start < block.start < following < block.end)
        found.append(Section(title.strip(), start, min(entered, default=following)))
    return sorted(found, key=lambda section: (section.start, -section.end))


def has_open_fence(text: str) -> bool:
    """Such a fence takes all that follows for code, headings too."""
    tokens = tokens_of(f"{text}\n\nend", WITHOUT_HTML)
    return tokens[-1].type == "fence"


def _key(title: str) -> str:
    words = " ".join(re.sub(r"[*`]", "", title).casefold().split())
    return re.sub(r"^[^\w]+|[^\w+#)]+$", "", words) or words  # leading #, emoji and brackets; trailing colons


def named_sections(text: str, name: str) -> list[Section]:
    """The sections called `name`. `Parent > Child` tells apart those that share a title."""
    every = sections(text)
    if whole := [section for section in every if _key(section.title) == _key(name)]:
        return whole
    matched = [Section("", -1, len(text) + 1)]
    for part in name.split(" > "):
        matched = [
            section
            for section in every
            if _key(section.title) == _key(part) and any(up.start < section.start < up.end for up in matched)
        ]
    return matched


def cut(text: str, removed: list[Section]) -> tuple[str, str]:
    """The text without the sections, otherwise unchanged, and the text of those sections."""
    gone = {line for section in removed for line in range(section.start, section.end)}
    lines = list(enumerate(re.findall(r".*\n|.+", text)))
    return "".join(line for n, line in lines if n not in gone), "".join(line for n, line in lines if n in gone)


def _mentions(tokens: list[Token]) -> Iterator[str]:
    for token in tokens:
        for part in token.children or []:
            if part.type == "text":
                yield from MENTION.findall(part.content)


def imports(text: str) -> list[str]:
    """The @paths outside code and comments, as written but for a #fragment or the punctuation after them."""
    if "@" not in text:
        return []
    paths = (mention.partition("#")[0].rstrip(".,;:!?)") for mention in _mentions(tokens_of(text)))
    return list(dict.fromkeys(path for path in paths if re.match(r"[\w./~-]", path)))


def rewrite_imports(text: str, new_paths: dict[str, str]) -> str:
    if not new_paths:
        return text
    old = "|".join(map(re.escape, new_paths))
    pattern = re.compile(rf"(?<![^\s*_\[>])@({old})(?=[.,;:!?)]*(?:[\s#*_\]<]|$))")
    code = lines_of(tokens_of(text), "fence", "code_block")
    return "\n".join(
        line if number in code else pattern.sub(lambda match: "@" + new_paths[match[1]], line)
        for number, line in enumerate(text.split("\n"))
    )
