"""Instruction files with their imports: gathering them, dropping sections, and finding text that survived."""

import os
import re
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from bench.content.files import digest_of, is_under, read_text
from bench.errors import InputError
from bench.instructions import markdown
from bench.instructions.config_paths import locate_import
from bench.text import count, slug

MAX_IMPORT_HOPS = 4  # Claude Code follows no more
PROSE = ("", ".md", ".markdown", ".mdc", ".txt")  # an import can also be package.json


def is_prose(path: str | Path) -> bool:
    return PurePosixPath(path).suffix.lower() in PROSE


@dataclass(frozen=True)
class Instruction:
    text: str
    folder: Path  # where its relative imports start
    file: Path | None = None

    @classmethod
    def read(cls, path: Path) -> "Instruction":
        return cls(read_text(path), path.resolve().parent, path.resolve())


@dataclass
class SectionRemover:
    """Removes the named sections from each text that passes through, and remembers what it saw."""

    names: list[str]
    found: set[str] = field(default_factory=set)
    titles: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)

    def __call__(self, text: str) -> str:
        if not self.names:
            return text
        self.titles += [section.title for section in markdown.sections(text)]
        matches = {name: markdown.named_sections(text, name) for name in self.names}
        self.found |= {name for name, sections in matches.items() if sections}
        kept, gone = markdown.cut(text, [section for sections in matches.values() for section in sections])
        if markdown.has_open_fence(gone):
            title = gone.partition("\n")[0]
            raise ValueError(f"a code fence under {title!r} is never closed, so the section has no end. Close it.")
        self.dropped.append(gone)
        return kept


def leftover_text(dropped: str, loaded: dict[str, str]) -> list[str]:
    """Write a note for each loaded text that still has a sentence that was dropped."""
    sentences = _sentences(dropped)
    if not sentences:
        return []
    notes = []
    for name, text in loaded.items():
        all_words = _words(text)
        own_sentences = _sentences(text)
        leftovers = []
        for words, sentence in sentences.items():
            is_long = len(words.encode()) > 20  # a short sentence counts only where it stands alone
            if words in own_sentences or (is_long and words in all_words):
                leftovers.append(sentence)
        if leftovers:
            amount = count(len(leftovers), "sentence")
            notes.append(f"dropped text survives in {name} ({amount}): “{leftovers[0][:100]}”")
    return notes


def _sentences(text: str) -> dict[str, str]:
    """Return the sentences of a text by their words. Headings, tags, imports and lone short words are left out."""
    sentences = {}
    for line in text.splitlines():
        if line.lstrip().startswith(("#", "<", "@", "```", "~~~")):
            continue
        for sentence in markdown.SENTENCE_END.split(line):
            words = _words(sentence)
            if " " in words or len(words.encode()) > 12:
                sentences[words] = sentence.strip(" \t-*")
    return sentences


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", text.casefold()))


@dataclass
class Gathered:
    texts: dict[str, str] = field(default_factory=dict)  # by path within the scope
    at_start: list[str] = field(default_factory=list)  # for agents that can't be asked what they load
    unresolved: list[str] = field(default_factory=list)
    imported: list[Path] = field(default_factory=list)  # as named, which may be through a link
    sources: dict[str, Path] = field(default_factory=dict)  # by path within the scope, for those that are files


def gather(
    roots: dict[str, Instruction],
    remover: SectionRemover,
    config_folder: Path,
    is_private: Callable[[Path], bool],
    scope: str,
    earlier_names: Mapping[Path, str],
) -> Gathered:
    """Collect the files of one scope, "config" or "workspace", and point each import at a delivered copy.

    Left alone, an import would read the user's live file, or be ignored for lying outside the workspace.
    """
    result = Gathered()
    placed = {instruction.file: path for path, instruction in roots.items()}
    taken = {*roots, "settings.json"}
    queue = deque((path, instruction, 0, not _is_path_scoped(path, instruction)) for path, instruction in roots.items())
    while queue:
        path, instruction, hops, at_start = queue.popleft()
        text = remover(instruction.text)
        here = PurePosixPath(path).parent
        rewritten = {}
        followed = markdown.imports(text) if hops < MAX_IMPORT_HOPS else []
        for written in followed:
            name = markdown.unescaped(written)
            source, in_config = locate_import(name, instruction.folder, config_folder)
            imported = _read_import(source, is_private)
            if imported is None:
                if name.endswith(".md"):
                    result.unresolved.append(f"@{written}")
                continue
            real = source.resolve()
            if real not in placed:
                target = os.path.normpath(here / os.path.relpath(source, instruction.folder))
                if scope == "config" and in_config:
                    target = in_config
                if is_under(target, "..") or target in taken:
                    target = _spare_path(source, taken, earlier_names.get(real))
                queue.append((target, imported, hops + 1, at_start))
                placed[real] = target
                taken.add(target)
                result.imported.append(source)
            if os.path.normpath(here / name) != placed[real]:
                rewritten[written] = markdown.escaped(os.path.relpath(placed[real], here))
        result.texts[path] = markdown.rewrite_imports(text, rewritten)
        if instruction.file:
            result.sources[path] = instruction.file
        if at_start and markdown.has_body(text):
            result.at_start.append(path)
    return result


def _read_import(path: Path, is_private: Callable[[Path], bool]) -> Instruction | None:
    """Read an imported file. Returns None for an @word that names no file, a picture, or a credential."""
    if not os.path.isfile(path) or is_private(path):  # noqa: PTH113  (never raises)
        return None
    try:
        return Instruction.read(path)
    except InputError:
        if path.suffix and is_prose(path):
            raise
        return None


def _is_path_scoped(path: str, instruction: Instruction) -> bool:
    """Say whether this is a rule that loads only once the agent touches a matching file."""
    return path.startswith("rules/") and bool(markdown.front_matter(instruction.text).get("paths"))


def _spare_path(source: Path, taken: set[str], earlier: str | None) -> str:
    """Name the copy of an import. A batch's `earlier` name for it was made from the path that it had then."""
    plain = f"imports/{slug(source.name)}"
    if plain not in taken:
        return plain
    if earlier and earlier not in taken:
        return earlier
    return f"imports/{digest_of(bytes(source))[:6]}-{slug(source.name)}"
