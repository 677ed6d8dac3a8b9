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


def normalised(text: str) -> str:
    """Remove a byte-order mark, and turn Windows line endings into plain ones."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def front_matter(text: str) -> dict[str, Any]:
    match = FRONT_MATTER.match(text)
    if not match:
        return {}
    try:
        fields = yaml.load(match[1], yaml.BaseLoader)
    except yaml.YAMLError:  # Claude Code forgives unquoted colons, which descriptions are full of
        fields = dict(re.findall(r"^([\w-]+):[ \t]*(.*)", match[1], re.MULTILINE))
    return fields if isinstance(fields, dict) else {}


def body(text: str) -> str:
    """Return what Claude Code shows the model of a file: all but front matter and comments."""
    text = FRONT_MATTER.sub("", text)
    comments = [token.map for token in PARSER.parse(text) if token.type == "html_block" and token.map]
    lines = text.split("\n")
    for start, end in reversed(comments):
        lines[start:end] = [COMMENT.sub("", "\n".join(lines[start:end]))]
    return "\n".join(lines).strip()


def has_body(text: str) -> bool:
    """Say whether a file has a body. Claude Code doesn't load a file without one."""
    needs_parsing = "<!--" in text or text.startswith("---")
    return bool(body(text) if needs_parsing else text.strip())


def estimated_tokens(text: str) -> int:
    """Count four ASCII characters, or one other, as a token. Claude's tokenizer isn't public."""
    plain = len(text.encode("ascii", errors="ignore"))
    return math.ceil(plain / 4) + len(text) - plain


def tokens_of(text: str, parser: MarkdownIt = PARSER) -> list[Token]:
    """Parse Markdown. Front matter is blanked, so that line numbers stay right."""
    return parser.parse(FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text))


def lines_of(tokens: list[Token], *types: str) -> set[int]:
    return {line for token in tokens if token.type in types and token.map for line in range(*token.map)}


def comment_lines(text: str) -> set[int]:
    return lines_of([token for token in tokens_of(text) if token.content.lstrip().startswith("<!--")], "html_block")


def spaced_heading(line: str) -> str:
    """Add the space that `##Title` lacks, which CommonMark requires."""
    return re.sub(r"^(#{2,6})(?=[^\s#])", r"\1 ", line)


def sections(text: str) -> list[Section]:
    """Find the sections as a reader sees them, which is more forgiving than CommonMark."""
    blocks, lines = _tag_blocks(text)
    tokens = tokens_of("\n".join(lines), WITHOUT_HTML)
    headings = []
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            title = "".join(part.content for part in tokens[index + 1].children or [])
            headings.append((token.map[0], token.tag, title.strip()))

    result = list(blocks)
    for index, (start, level, title) in enumerate(headings):
        limit = min((block.end - 1 for block in blocks if block.start < start < block.end), default=len(lines))
        end = next((line for line, rank, _ in headings[index + 1 :] if rank <= level and line < limit), limit)
        # A heading inside a later block ends this section before that block, so that no tag loses its partner.
        entered = (block.start for block in blocks if start < block.start < end < block.end)
        result.append(Section(title, start, min(entered, default=end)))
    return sorted(result, key=lambda section: (section.start, -section.end))


def _tag_blocks(text: str) -> tuple[list[Section], list[str]]:
    """Find the XML-style blocks. Also returns the text's lines, with tags and comments blanked."""
    lines = text.split("\n")
    code = lines_of(tokens_of(text, WITHOUT_HTML), "fence")
    comments = comment_lines(text)
    blocks = []
    open_tags: dict[str, list[int]] = {}
    for number, line in enumerate(lines):
        if number in code:
            continue
        if number in comments:
            lines[number] = ""
            continue
        opening = OPENING_TAG.match(line)
        closing = CLOSING_TAG.search(line)
        is_tag = (opening or closing) and not line.lstrip().startswith("#")
        lines[number] = "" if is_tag else spaced_heading(line)
        if opening:
            open_tags.setdefault(opening[1], []).append(number)
        if closing and open_tags.get(closing[1]):
            blocks.append(Section(closing[1], open_tags[closing[1]].pop(), number + 1))
    return blocks, lines


def has_open_fence(text: str) -> bool:
    """Say whether a code fence is never closed. It would take all that follows for code, headings too."""
    tokens = tokens_of(f"{text}\n\nend", WITHOUT_HTML)
    return tokens[-1].type == "fence"


def _key(title: str) -> str:
    words = " ".join(re.sub(r"[*`]", "", title).casefold().split())
    return re.sub(r"^[^\w]+|[^\w+#)]+$", "", words) or words  # leading #, emoji and brackets; trailing colons


def named_sections(text: str, name: str) -> list[Section]:
    """Find the sections called `name`. `Parent > Child` tells apart those that share a title."""
    every = sections(text)

    def titled(title: str) -> list[Section]:
        return [section for section in every if _key(section.title) == _key(title)]

    exact = titled(name)
    if exact:
        return exact
    parents = [Section("", -1, len(text) + 1)]  # the whole text
    for title in name.split(" > "):
        parents = [child for child in titled(title) if any(up.start < child.start < up.end for up in parents)]
    return parents


def cut(text: str, removed: list[Section]) -> tuple[str, str]:
    """Return the text without the sections, otherwise unchanged, and the text of those sections."""
    removed_lines = {line for section in removed for line in range(section.start, section.end)}
    lines = re.findall(r".*\n|.+", text)
    kept = "".join(line for number, line in enumerate(lines) if number not in removed_lines)
    gone = "".join(line for number, line in enumerate(lines) if number in removed_lines)
    return kept, gone


def _mentions(tokens: list[Token]) -> Iterator[str]:
    for token in tokens:
        for part in token.children or []:
            if part.type == "text":
                yield from MENTION.findall(part.content)


def imports(text: str) -> list[str]:
    """List the @paths outside code and comments, as written, without a #fragment or trailing punctuation."""
    if "@" not in text:
        return []
    paths = (mention.partition("#")[0].rstrip(".,;:!?)") for mention in _mentions(tokens_of(text)))
    return list(dict.fromkeys(path for path in paths if re.match(r"[\w./~-]", path)))


def escaped(path: str) -> str:
    """Write a path as an import needs it, with a backslash before each space."""
    return path.replace(" ", "\\ ")


def unescaped(written: str) -> str:
    return written.replace("\\ ", " ")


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
