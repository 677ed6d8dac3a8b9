"""A workspace's own tests and its test runner's settings, which an agent could weaken to pass hidden tests."""

import configparser
import io
import json
import os
import re
from collections.abc import Callable, Collection, MutableMapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.agents.host.write_files import remove, write_tree
from bench.content.files import BlobRef, BlobStore, Overlay
from bench.experiment.secrets.placeholders import Secrets
from bench.running.workspace.changes import CACHES, Snapshot, add_blob, project_files, read_entry, snapshot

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


def _restore_pyproject(old: str, new: str) -> str:
    import tomlkit

    old_tools = tomlkit.parse(old).get("tool", {})
    document = tomlkit.parse(new)
    is_changed = _restore_keys(old_tools, document.setdefault("tool", {}), ["pytest"])
    return tomlkit.dumps(document) if is_changed else new


def _restore_package_json(old: str, new: str) -> str:
    before = json.loads(old or "{}")
    after = json.loads(new)
    old_scripts = before.get("scripts", {})
    new_scripts = after.setdefault("scripts", {})
    test_scripts = []
    if "test" in old_scripts:
        test_scripts = [name for name in (*old_scripts, *new_scripts) if TEST_SCRIPT.fullmatch(name)]
    scripts_changed = _restore_keys(old_scripts, new_scripts, test_scripts)
    settings_changed = _restore_keys(before, after, ["jest", "mocha", "ava"])
    if scripts_changed or settings_changed:
        return json.dumps(after, indent=2) + "\n"
    return new


def _restore_setup_cfg(old: str, new: str) -> str:
    before = configparser.RawConfigParser()
    before.read_string(old)
    after = configparser.RawConfigParser()
    after.read_string(new)
    if not _restore_keys(before, after, ["tool:pytest"]):
        return new
    text = io.StringIO()
    after.write(text)
    return text.getvalue()


def _restore_keys(old: MutableMapping[str, Any], new: MutableMapping[str, Any], keys: list[str]) -> bool:
    """Make these keys of `new` what they are in `old`. Returns whether any differed."""
    differing = [key for key in keys if _value(old, key) != _value(new, key)]
    for key in differing:
        if key in old:
            new[key] = old[key]
        else:
            new.pop(key, None)
    return bool(differing)


def _value(mapping: MutableMapping[str, Any], key: str) -> Any:
    return mapping[key] if key in mapping else None  # noqa: SIM401  (a ConfigParser's `get` takes other arguments)


# These files also list dependencies, so only the runner's part of each goes back.
SHARED: dict[str, Callable[[str, str], str]] = {
    "pyproject.toml": _restore_pyproject,
    "package.json": _restore_package_json,
    "setup.cfg": _restore_setup_cfg,
}


def originals(root: Path, original: Path, contents: BlobStore) -> Overlay:
    """Find the tests and settings that differ from `original`, and what puts each back. A new test may stay."""
    before = snapshot(original, SKIPPED)
    after = snapshot(root, SKIPPED)
    candidates = sorted(filter(_may_matter, before.keys() | after.keys()))
    restored: Overlay = {}
    for name in project_files(candidates, original):
        old = _read(original, name, before)
        new = _read(root, name, after)
        restore_part = SHARED.get(name.rpartition("/")[2])
        if old == new:
            continue
        if RUNNER_FILE.search(name) or (old and TEST.search(name)):
            restored[name] = add_blob(*old, contents) if old else None
        elif restore_part and new:
            with suppress(ValueError, AttributeError, TypeError, configparser.Error):  # the runner can't read it either
                text = new[0].decode()
                edited = restore_part(old[0].decode() if old else "", text)
                if edited != text:
                    restored[name] = contents.add_text(edited)
    return restored


def restore(root: Path, original: Path, solution_changes: Collection[str], secrets: Secrets) -> None:
    """Put the original tests and settings back, except those that the reference solution changes too."""
    contents = BlobStore()
    files = {name: file for name, file in originals(root, original, contents).items() if name not in solution_changes}
    write_tree(files, root, contents, secrets)


def remove_new_go_tests(root: Path, original: Path) -> None:
    """Remove the agent's own Go tests. One that has a hidden test's name would stop its whole package compiling."""
    for name in snapshot(root, SKIPPED):
        if name.endswith("_test.go") and not os.path.lexists(original / name):
            remove(root / name)


def _may_matter(name: str) -> bool:
    return bool(TEST.search(name) or RUNNER_FILE.search(name)) or name.rpartition("/")[2] in SHARED


def _read(root: Path, name: str, files: Snapshot) -> tuple[bytes, BlobRef] | None:
    if name not in files or files[name].is_folder:
        return None
    with suppress(PermissionError):
        return read_entry(root / name, files[name].mode)
    return None
