"""Working out the command that runs a commit's test files, so that it reports on each test."""

import posixpath
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.mining.tasks.commits import Snapshot
from bench.mining.tasks.file_kinds import TEST_NAME
from bench.mining.tasks.setup_commands import read_package
from bench.running.workspace.runner_reports import REPORT_VARIABLE

REPORT = f'"${REPORT_VARIABLE}"'
JAVASCRIPT = r".*\.[cm]?[jt]sx?"
# What a project's own test script may need. The rest of it chooses files, watches them or measures coverage.
SCRIPT_VARIABLE = re.compile(r"""\b[A-Z_]+=(?:"[^"]*"|'[^']*'|\S+)""")
SCRIPT_OPTION = re.compile(
    r"(?<= )(?:(?:--config|-c|--import|--require|-r|--loader)[= ]\S+|--experimental-\w+-(?:types|modules))"
)


def _as_paths(paths: Sequence[str]) -> list[str]:
    return [f"./{path}" if path.startswith("-") else path for path in paths]


def _go_packages(paths: Sequence[str]) -> list[str]:
    return sorted({f"./{posixpath.dirname(path)}" for path in paths})


def _cargo_targets(paths: Sequence[str]) -> list[str]:
    targets = set()
    for path in paths:
        target = re.search(r"(?:^|/)tests/([^/.]+)", path)
        targets.add(f"--test={target[1]}" if target and "/src/" not in f"/{path}" else "--lib")
    return sorted(targets)


@dataclass(frozen=True)
class Runner:
    command: str
    named: str  # a pattern that finds it in a command
    files: str  # a pattern for the paths of the test files that it runs
    report_options: str  # to report on each test, and to go on after a failure
    arguments: Callable[[Sequence[str]], list[str]] = _as_paths


PYTEST = Runner(
    "python3 -m pytest -q",
    r"\bpy\.?test(?= |$)",
    r".*\.py",
    f"--junitxml={REPORT} --continue-on-collection-errors --maxfail=0",
)
VITEST = Runner(
    "vitest run --coverage.enabled=false",
    r"\bvitest(?: run)?(?= |$)",
    JAVASCRIPT,
    f"--reporter=default --reporter=json --outputFile.json={REPORT}",
)
JEST = Runner(
    "jest --ci --coverage=false --runTestsByPath",
    r"\bjest(?:\.js)?(?= |$)",
    JAVASCRIPT,
    f"--json --outputFile={REPORT}",
)
NODE = Runner(
    "node --test",
    r"\b(?:node|tsx) (?:.* )?--test(?= |$)",
    JAVASCRIPT,
    "--test-reporter=spec --test-reporter-destination=stdout "
    f"--test-reporter=junit --test-reporter-destination={REPORT}",
)
GO = Runner("go test -vet=off", r"\bgo test(?= |$)", r".*_test\.go", "-json -count=1", _go_packages)
CARGO = Runner(
    "cargo test --offline --workspace",
    r"\bcargo test(?= |$)",
    r"(?:.*/)?(?:tests/[^/]+\.rs|tests/[^/]+/main\.rs|src/.*\.rs)",
    "--no-fail-fast",
    _cargo_targets,
)
RUNNERS = (PYTEST, VITEST, JEST, NODE, GO, CARGO)


@dataclass(frozen=True)
class TestCommand:
    command: str
    files: list[str]


def given_command(command: str, test_files: Sequence[str]) -> TestCommand | None:
    """Append the test files to a command. If its last step is a known runner, also ask that for a report."""
    earlier, last = re.fullmatch(r"(?s)(.*(?:&&|;|\n))?(.*)", command.strip()).groups("")  # type: ignore[union-attr]
    for runner in RUNNERS:
        named = re.search(runner.named, last)
        if not named:
            continue
        files = _run_by(runner, test_files)
        if not re.search(rf"{REPORT_VARIABLE}|reporter|-fail-fast", last):
            last = f"{last[: named.end()]} {runner.report_options}{last[named.end() :]}"
        return TestCommand(f"{earlier}{last} {shlex.join(runner.arguments(files))}", files) if files else None
    files = [path for path in test_files if TEST_NAME.search(path)] or list(test_files)
    return TestCommand(f"{earlier}{last} {shlex.join(_as_paths(files))}", files)


def detect_command(test_files: Sequence[str], files: Snapshot) -> TestCommand | None:
    """Choose the runner for these test files. None if bench knows none for them."""
    for runner in (PYTEST, GO, CARGO):
        if _run_by(runner, test_files):
            return given_command(runner.command, test_files)
    command = _for_javascript(test_files, files)
    return given_command(command, test_files) if command else None


def _run_by(runner: Runner, test_files: Sequence[str]) -> list[str]:
    files = [path for path in test_files if re.fullmatch(runner.files, path)]
    if runner is CARGO:
        return files
    return [path for path in files if TEST_NAME.search(path)] or files


def _for_javascript(test_files: Sequence[str], files: Snapshot) -> str | None:
    """Choose by the package's test scripts, then by its dependencies, and last by what the tests import."""
    package = read_package(files)
    scripts = [str(script) for name, script in sorted(package.get("scripts", {}).items()) if name.startswith("test")]
    for step in re.split(r"&&|\|\||;", ";".join(scripts)):
        for runner in (VITEST, JEST, NODE):
            if re.search(runner.named, step):
                return _like_script(step, runner)
    dependencies = package.get("dependencies", {}) | package.get("devDependencies", {})
    if "vitest" in dependencies:
        return VITEST.command
    if "jest" in dependencies:
        return JEST.command
    return NODE.command if any(b"node:test" in files.read(path) for path in test_files) else None


def _like_script(script: str, runner: Runner) -> str:
    """Give the runner's command the variables and the options that the project's own script sets."""
    variables = SCRIPT_VARIABLE.findall(script)
    options = SCRIPT_OPTION.findall(script)
    if runner is JEST and "--experimental-vm-modules" in options:  # the script starts Jest through `node`
        options.remove("--experimental-vm-modules")
        variables.append("NODE_OPTIONS=--experimental-vm-modules")
    command = (
        "tsx --test" if runner is NODE and re.search(r"\btsx .*--test", script) and not options else runner.command
    )
    return " ".join([*variables, command, *options])
