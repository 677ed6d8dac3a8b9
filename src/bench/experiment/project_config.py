"""A workspace's own agent configuration: finding its files, and removing some or all of it."""

import json
import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from bench.content.files import BlobStore, Tree, is_under
from bench.instructions import markdown
from bench.instructions.imports import SectionRemover, is_prose

FILE_NAMES = r"(?:CLAUDE(?:\.local)?|AGENTS(?:\.override)?|GEMINI|QWEN)\.md$"
INSTRUCTIONS = re.compile(rf"(?:^|/)(?:{FILE_NAMES}|\.claude/rules(?:/|$))")
CONFIGURATION = re.compile(rf"(?:^|/)(?:{FILE_NAMES}|\.mcp\.json$|\.(?:claude|agents|codex|gemini)(?:/|$))")
SETTINGS_FILES = (".claude/settings.json", ".claude/settings.local.json")  # the later one wins
MAX_LINKS = 20  # in one path, since links can go round in a circle


def is_configuration(path: str) -> bool:
    return bool(CONFIGURATION.search(path))


def is_instruction_file(path: str) -> bool:
    return bool(INSTRUCTIONS.search(path))


def without_configuration(tree: Tree) -> Tree:
    return {path: file for path, file in tree.items() if not is_configuration(path)}


def links_to(path: str, tree: Tree, contents: BlobStore) -> list[str]:
    """List the links that `path` goes through, followed by the path that it really names."""
    links: list[str] = []
    while len(links) < MAX_LINKS:
        parts = path.split("/")
        prefixes = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
        link = next((prefix for prefix in prefixes if prefix in tree and tree[prefix].kind == "link"), None)
        if link is None:
            break
        links.append(link)
        target = posixpath.join(posixpath.dirname(link), contents.text(tree[link]))
        path = posixpath.normpath(target + path.removeprefix(link))
    return [*links, path]


def imports_of(path: str, tree: Tree, contents: BlobStore) -> list[str]:
    """List the paths that a file imports, whether or not they exist."""
    if tree[path].kind == "link" or not is_prose(path):
        return []
    names = (markdown.unescaped(name) for name in markdown.imports(contents.text(tree[path])))
    folder = posixpath.dirname(path)
    return [name if name.startswith("~") else posixpath.normpath(posixpath.join(folder, name)) for name in names]


def reachable(roots: Iterable[str], tree: Tree, contents: BlobStore) -> Tree:
    """Collect the files at `roots`, with all that they import or link to."""
    reached: Tree = {}
    waiting = list(roots)
    while waiting:
        *links, path = links_to(waiting.pop(), tree, contents)
        has_new_link = any(link not in reached for link in links)
        reached |= {link: tree[link] for link in links}
        if path in tree and path not in reached:
            reached[path] = tree[path]
            waiting += imports_of(path, tree, contents)
        elif has_new_link:  # it may be a link to a folder
            waiting += [inner for inner in tree if is_under(inner, path)]
    return reached


def instruction_texts(tree: Tree, contents: BlobStore) -> dict[str, str]:
    files = reachable(filter(is_instruction_file, tree), tree, contents)
    return {path: contents.exact(file) for path, file in files.items() if file.kind != "link" and is_prose(path)}


def without_sections(tree: Tree, names: Sequence[str], contents: BlobStore) -> Tree:
    remove_sections = SectionRemover(list(names))
    edited = dict(tree)
    for path, text in instruction_texts(tree, contents).items():
        plain = markdown.normalised(text)
        kept = remove_sections(plain)
        if kept != plain:
            edited[path] = contents.add_text(kept)
    return edited


def settings_env(tree: Tree, contents: BlobStore) -> dict[str, str]:
    """Read the variables that the project's settings give to commands."""
    env: dict[str, str] = {}
    for name in SETTINGS_FILES:
        with suppress(LookupError, ValueError, AttributeError, TypeError):  # absent, or Claude Code skips it too
            file = tree[links_to(name, tree, contents)[-1]]
            for key, value in json.loads(contents.text(file))["env"].items():
                env[key] = value if isinstance(value, str) else json.dumps(value)
    return env
