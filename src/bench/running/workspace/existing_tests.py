"""A workspace's own tests and its test runner's settings, which an agent could weaken to pass hidden tests."""

import configparser
import io
import json
import re
import stat
from collections.abc import Callable, Collection, MutableMapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.agents.host.write_files import write_tree
from bench.content.files import BlobRef, BlobStore, Overlay, digest_of
from bench.experiment.secrets.placeholders import Secrets
from bench.running.workspace.changes import CACHES, Snapshot, of_the_project, read_entry, snapshot

TEST = re.compile(
    r"(?:^|/)(?:(?:tests?|__tests__|__snapshots__|spec|testdata)/"
    r"|(?:test_[^/]*|tests?\.\w+|run[-_]?tests?(?:\.\w+)?|[^/]*(?:[._-](?:test|spec)|[a-z]Tests?)\.\w+)$)"
)
# The runner obeys these wherever they appear. The Python modules would be imported in the place of the real ones.
RUNNER_FILE = re.compile(
    r"(?:^|/)(?:conftest\.py|\.?pytest\.(?:ini|toml)|tox\.ini|(?:site|user)customize\.py|\.mocharc\.\w+|\.rspec"
    r"|(?:jest|vitest|ava|playwright|karma)\.(?:config|conf|setup|workspace)\.\w+|phpunit\.xml(?:\.dist)?)$"
    r"|^(?:pytest|unittest)(?:\.py$|/)"
)
TEST_SCRIPT = re.compile(r"(?:pre|post)?test(?::.*)?")
SKIPPED = {*CACHES, "venv", "site-packages", "vendor", "target"}  # dependencies are the agent's to change


def _pyproject(old: str, new: str) -> str:
    import tomlkit

    document = tomlkit.parse(new)
    is_changed = _take_over(tomlkit.parse(old).get("tool", {}), document.setdefault("tool", {}), ["pytest"])
    return tomlkit.dumps(document) if is_changed else new


def _package(old: str, new: str) -> str:
    before, after = json.loads(old or "{}"), json.loads(new)
    scripts, new_scripts = before.get("scripts", {}), after.setdefault("scripts", {})
    names = filter(TEST_SCRIPT.fullmatch, [*scripts, *new_scripts]) if "test" in scripts else ()
    changed = [_take_over(scripts, new_scripts, list(names)), _take_over(before, after, ["jest", "mocha", "ava"])]
    return json.dumps(after, indent=2) + "\n" if any(changed) else new


def _setup_cfg(old: str, new: str) -> str:
    before, after = configparser.RawConfigParser(), configparser.RawConfigParser()
    before.read_string(old)
    after.read_string(new)
    if not _take_over(before, after, ["tool:pytest"]):
        return new
    after.write(text := io.StringIO())
    return text.getvalue()


def _take_over(old: MutableMapping[str, Any], new: MutableMapping[str, Any], keys: list[str]) -> bool:
    """Make these keys of `new` what they are in `old`. Returns whether any differed."""
    differing = [key for key in keys if (old[key] if key in old else None) != (new[key] if key in new else None)]  # noqa: SIM401
    for key in differing:
        if key in old:
            new[key] = old[key]
        else:
            new.pop(key, None)
    return bool(differing)


# These files also list dependencies, so only the runner's part of each goes back.
SHARED: dict[str, Callable[[str, str], str]] = {
    "pyproject.toml": _pyproject,
    "package.json": _package,
    "setup.cfg": _setup_cfg,
}


def originals(root: Path, original: Path, contents: BlobStore) -> Overlay:
    """Find the tests and settings that differ from `original`, and what puts each back. A new test may stay."""
    before, after = snapshot(original, SKIPPED), snapshot(root, SKIPPED)
    restored: Overlay = {}
    for name in of_the_project(sorted(filter(_may_matter, before.keys() | after.keys())), original):
        old, new = _read(original, name, before), _read(root, name, after)
        restore_part = SHARED.get(name.rpartition("/")[2])
        if old == new:
            continue
        if RUNNER_FILE.search(name) or (old and TEST.search(name)):
            restored[name] = old and _added(*old, contents)
        elif restore_part and new:
            with suppress(ValueError, AttributeError, TypeError, configparser.Error):  # the runner can't read it either
                text = new[0].decode()
                edited = restore_part(old[0].decode() if old else "", text)
                if edited != text:
                    restored[name] = contents.add_text(edited)
    return restored


def restore(root: Path, original: Path, solution_changes: Collection[str], secrets: Secrets) -> None:
    contents = BlobStore()
    files = {name: file for name, file in originals(root, original, contents).items() if name not in solution_changes}
    write_tree(files, root, contents, secrets)


def _may_matter(name: str) -> bool:
    return bool(TEST.search(name) or RUNNER_FILE.search(name)) or name.rpartition("/")[2] in SHARED


def _read(root: Path, name: str, files: Snapshot) -> tuple[bytes, BlobRef] | None:
    if name not in files or stat.S_ISDIR(files[name][0]):
        return None
    with suppress(PermissionError):
        return read_entry(root / name, files[name][0])
    return None


def _added(data: bytes, file: BlobRef, contents: BlobStore) -> BlobRef:
    contents.sources[digest_of(data)] = data
    return file._replace(digest=digest_of(data))
