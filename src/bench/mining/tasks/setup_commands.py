"""Working out the command that installs a commit's dependencies, and the files that decide what it installs."""

import json
import re
import shlex
import shutil
import tomllib
from contextlib import suppress
from typing import Any, NamedTuple

from bench.experiment.installers import INSTALLERS, guess_setup
from bench.mining.tasks.commits import Snapshot

PYTHON, JAVASCRIPT, *_ = INSTALLERS
PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile")
MANIFESTS = (*PYTHON_MANIFESTS, "package.json", "go.mod", "Cargo.toml", "Gemfile", "composer.json")
LOCK_FILES = [name for language in INSTALLERS for name in language]
TEST_GROUPS = ("test", "tests", "testing")
REQUIREMENTS = r"(?:requirements[-_/]{0}|{0}[-_/]requirements)\.txt"


class Setup(NamedTuple):
    command: str | None
    files: list[str]  # commits that agree on these can share one installation


def given_setup(command: str, files: Snapshot) -> Setup:
    """Take the user's command. It depends on the lock files or else the manifests, and on any file that it names."""
    named = [word.removeprefix("./") for word in re.findall(r"[\w./-]+", command)]
    locks = [name for name in LOCK_FILES if name in files] or MANIFESTS
    return Setup(command.strip() or None, [name for name in (*locks, *named) if name in files])


def detect_setup(test_file: str, files: Snapshot) -> Setup:
    """Choose a command for the test file's language."""
    if test_file.endswith(".py"):
        command = _for_python(files)
    elif re.search(r"\.[cm]?[jt]sx?$", test_file):
        command = _for_javascript(files)
    elif test_file.endswith(".go") and "go.mod" in files:
        # This compiles the standard library and the dependencies, and runs no test.
        command = "go mod download && { go test -vet=off -exec=true ./... || true; }"
    elif test_file.endswith(".rs") and "Cargo.toml" in files:
        command = "cargo fetch"
    else:
        command = " && ".join(guess_setup(files).values())
    return given_setup(command, files)


def read_toml(files: Snapshot, name: str) -> dict[str, Any]:
    with suppress(ValueError):
        return tomllib.loads(files.read(name).decode("utf-8-sig"))
    return {}


def read_package(files: Snapshot) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(files.read("package.json")))
    return {}


def _for_python(files: Snapshot) -> str:
    project = read_toml(files, "pyproject.toml")
    groups = _for_tests(project.get("dependency-groups", {}))
    extras = _for_tests(project.get("project", {}).get("optional-dependencies", {}))
    lock = next((name for name in PYTHON if name in files and name.endswith(".lock")), None)
    if not lock or not shutil.which(PYTHON[lock].split()[0]):
        return _with_pip(files, project, groups, extras, lock)
    if lock != "uv.lock":
        return PYTHON[lock]
    options = [*(f"--group={name}" for name in groups), *(f"--extra={name}" for name in extras)]
    command = shlex.join(["uv", "sync", "--frozen", *options])
    return command if b'name = "pytest"' in files.read(lock) else f"{command} && uv pip install pytest"


def _for_tests(groups: dict[str, Any]) -> list[str]:
    """Choose the groups of dependencies that tests need."""
    return [name for name in TEST_GROUPS if name in groups] or [name for name in ("dev",) if name in groups]


def _with_pip(files: Snapshot, project: dict[str, Any], groups: list[str], extras: list[str], lock: str | None) -> str:
    """Install with pip alone, for a project that has no lock file or whose own tool isn't on the PATH."""
    poetry = project.get("tool", {}).get("poetry", {})
    packages = [_pinned("pytest", files, lock)]
    for group in groups:
        packages += [name for name in _requirements_in(group, project["dependency-groups"]) if name != "pytest"]
    for group in _for_tests(poetry.get("group", {})):
        packages += [_pinned(name, files, lock) for name in poetry["group"][group].get("dependencies", {})]
    if "project" in project or poetry:
        packages += ["-e", f".[{','.join(extras)}]" if extras else "."]
    elif "setup.py" in files or "build-system" in project:  # pip passes over an extra that doesn't exist
        packages += ["-e", f".[{','.join(TEST_GROUPS)}]"]

    lists = [name for name in files.entries if re.fullmatch(REQUIREMENTS.format("(?:tests?|testing)"), name)]
    lists = lists or [name for name in files.entries if re.fullmatch(REQUIREMENTS.format("dev"), name)]
    if "requirements.txt" in files:
        lists.append("requirements.txt")
    pip = ".venv/bin/pip install --quiet"
    steps = ["python3 -m venv .venv"]
    if lists:  # apart from the rest, since a list with hashes allows no package without one
        steps.append(f"{pip} {' '.join(f'-r {name}' for name in lists)}")
    steps.append(f"{pip} {shlex.join(packages)}")
    return " && ".join(steps)


def _requirements_in(group: str, groups: dict[str, Any]) -> list[str]:
    """List a dependency group's packages, with those of the groups that it includes."""
    others = {name: entries for name, entries in groups.items() if name != group}
    requirements = []
    for entry in groups.get(group, ()):
        requirements += [entry] if isinstance(entry, str) else _requirements_in(entry["include-group"], others)
    return requirements


def _pinned(package: str, files: Snapshot, lock: str | None) -> str:
    """Give a package the version in the lock file. A later one often warns about, or refuses, older tests."""
    locked = read_toml(files, lock).get("package", ()) if lock else ()
    versions = [entry.get("version") for entry in locked if entry.get("name") == package]
    return f"{package}=={versions[-1]}" if versions else package


def _for_javascript(files: Snapshot) -> str:
    package = read_package(files)
    if not any(package.get(key) for key in ("dependencies", "devDependencies", "workspaces")):
        return ""
    lock = next((name for name in JAVASCRIPT if name in files), None)
    if lock is None:
        return "npm install --no-package-lock"
    command = JAVASCRIPT[lock]
    program, _, arguments = command.partition(" ")
    if program == "npm" or shutil.which(program):
        return command
    named = re.match(rf"{program}@[\d.]+", str(package.get("packageManager")))
    return f"npx --yes {named[0] if named else program} {arguments}"
