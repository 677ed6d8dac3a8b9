"""The names and lines that a change brings in. They are found by patterns that fit most languages, not by parsers."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from bench.content.git import git
from bench.mining.tasks.commits import Change, Snapshot

MIN_TELLING_CHARACTERS = 20
NAME = re.compile(r"--[a-z][\w-]+|\b[A-Za-z_]\w{2,}")
COMMENT = re.compile(r"(?:#(?![\[\w])|//|/?\*|:\w+[^:]*:|\.\. )")
DEFINITION = re.compile(r"\b(?:def|class|function|fn|struct|enum|trait|interface|type|func(?: \([^)]*\))?) (\w+)")
VARIABLE = re.compile(r"^(?:(?:const|let|var)(?: mut)? (\w+) ?[=:]|(\w+)(?:, \w+)* :?= |for (\w+)\b)")
IMPORT = re.compile(r"import |from \S+ import |use ")
USE = re.compile(r"\w*\.\w+\b(?! ?[=:](?!=))")  # of something that exists, as in text.strip
STANDARD_METHODS = {"String", "Error", "new", "fmt"}  # which Go and Rust define again for each type
STRING = re.compile(r"""(["'`])(?:\\.|(?!\1).)*\1""")
DOCSTRING = re.compile(r'(?s)""".*?"""')
NO_PLAIN_WORD = re.compile(r"[a-z][A-Z_]|^_")


def new_names(change: Change) -> list[str]:
    """List the names that the change brings in and its tests use. An agent couldn't guess them."""
    source = change.files("source")
    code = "\n".join(line for line in _added_code(change, source) if not IMPORT.match(line))
    new_modules = {PurePosixPath(path).stem for path in source if path not in change.before}
    shared = (_names_in(USE.sub("", code)) | new_modules) & _names_that_tests_use(change)
    # Such a name may stand elsewhere in the project with another meaning.
    newly_defined = set(DEFINITION.findall(code)) - set(NAME.findall(_text_of(source, change.before)))
    return sorted(_absent_before(shared, change) | (shared & (newly_defined - STANDARD_METHODS)))


def is_described_in(instructions: str, change: Change) -> bool:
    """Whether instructions that were written later name what the change defines, or quote a line of it."""
    if not instructions:
        return False
    source = change.files("source")
    defined = set(DEFINITION.findall("\n".join(_added_code(change, source))))
    named = set(filter(NO_PLAIN_WORD.search, defined.intersection(NAME.findall(instructions))))
    return bool(_absent_before(named, change)) or any(line in instructions for line in telling_lines(change, source))


def telling_lines(change: Change, paths: Sequence[str]) -> set[str]:
    """Collect the added lines of code that are too long to turn up by chance, and that the files didn't have before."""
    earlier = _text_of(paths, change.before)
    added = (line for line in _added_code(change, paths) if not IMPORT.match(line))
    return {line for line in added if len(line) >= MIN_TELLING_CHARACTERS and line not in earlier}


def _names_that_tests_use(change: Change) -> set[str]:
    lines = _added_code(change, change.test_files)
    code = "\n".join(lines)
    their_own = set(DEFINITION.findall(code))
    for line in lines:
        their_own.update(*VARIABLE.findall(line))
    return _names_in(code) - their_own


def _absent_before(names: Collection[str], change: Change) -> set[str]:
    """Keep the names that no file had before the change."""
    if not names:
        return set()
    options = ("--no-color", "--no-line-number", "--no-column", "-hoIwF")
    found = git(change.repository.root, "grep", *options, "-f", "-", change.parent, stdin="\n".join(names))
    return set(names) - set(found.split())


def _names_in(code: str) -> set[str]:
    """Collect the names in code. A string counts if it is one word or path, and not if it is a sentence."""
    return set(NAME.findall(STRING.sub(lambda string: "" if " " in string[0] else string[0], code)))


def _added_code(change: Change, paths: Sequence[str]) -> list[str]:
    """List the lines that the change adds to these files, without comments and indentation."""
    docstrings = "\n".join(DOCSTRING.findall(_text_of(paths, change.after)))
    prose = {line.strip() for line in docstrings.splitlines()}
    added = (line.strip() for line in re.findall(r"(?m)^\+(?!\+\+ )(.*)", change.diff(paths)))
    return [line for line in added if line and line not in prose and not COMMENT.match(line)]


def _text_of(paths: Sequence[str], files: Snapshot) -> str:
    return "\n".join(files.read(path).decode(errors="replace") for path in paths)
