"""Which tests passed, by a test runner's own report: JUnit XML, Jest's JSON, `go test -json` or Cargo's output."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from bench.agents.host.temporary import temporary_folder
from bench.content.files import MB

REPORT_VARIABLE = "BENCH_TEST_REPORT"
MAX_REPORT_BYTES = 64 * MB
NOT_PASSED = {"failure", "error", "skipped"}
PLACEHOLDER_NAMES = {"", "pytest", "test"}  # what pytest calls every suite, and Node every class
CARGO_TARGET = re.compile(r"\s*(?:Running (?:unittests )?(\S+) \(.*|(Doc-tests) \S+)")
CARGO_TEST = re.compile(r"test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)\b.*")

Results = Iterator[tuple[str, bool]]  # each test's name, and whether it passed


def report_file(folder: Path) -> Path:
    return temporary_folder(folder) / "test-report"


def passed_tests(folder: Path) -> set[str] | None:
    """Read the report of the command that has just run in `folder`, or else its output. None if neither has tests."""
    file = report_file(folder)
    if file.is_symlink() or not file.is_file():
        file = folder / "output"
    with file.open("rb") as opened:
        data = opened.read(MAX_REPORT_BYTES)
    return passed_in(data.replace(bytes(folder / "workspace") + b"/", b""))


def passed_in(report: bytes) -> set[str] | None:
    """Find the tests that passed. A name that several tests share counts only if they all did."""
    for reader in (_junit, _jest, _go, _cargo):
        results = []
        with suppress(
            ValueError, LookupError, TypeError, AttributeError, RecursionError, ElementTree.ParseError
        ):  # another format
            results = [(_on_one_line(name), passed) for name, passed in reader(report)]
        if results:
            failed = {name for name, passed in results if not passed}
            return {name for name, _ in results} - failed
    return None


def _on_one_line(name: str) -> str:
    """Make a name fit for a list in a file. JavaScript's may hold half of an emoji."""
    return " ".join(name.encode(errors="replace").decode().split())


def _junit(report: bytes) -> Results:
    def cases(element: ElementTree.Element, suites: list[str]) -> Results:
        if element.tag == "testcase":
            groups = dict.fromkeys([*suites, element.get("classname", "")])
            parts = [group for group in groups if group not in PLACEHOLDER_NAMES]
            passed = NOT_PASSED.isdisjoint(child.tag for child in element)
            yield "::".join([*parts, element.get("name", "")]), passed
            return
        if element.tag == "testsuite":
            suites = [*suites, element.get("name", "")]
        for child in element:
            yield from cases(child, suites)

    return cases(ElementTree.fromstring(report), [])


def _jest(report: bytes) -> Results:
    for file in json.loads(report)["testResults"]:
        for test in file["assertionResults"]:
            yield f"{file['name']}::{test['fullName'].strip()}", test["status"] == "passed"


def _go(report: bytes) -> Results:
    for line in report.splitlines():
        if line.startswith(b'{"Time":'):
            event = json.loads(line)
            if "Test" in event and event["Action"] in ("pass", "fail", "skip"):
                yield f"{event['Package']}::{event['Test']}", event["Action"] == "pass"


def _cargo(report: bytes) -> Results:
    target = None
    for line in report.decode(errors="replace").splitlines():
        header = CARGO_TARGET.fullmatch(line)
        test = CARGO_TEST.fullmatch(line)
        if header:
            target = header[1] or header[2]
        elif test and target:
            yield f"{target}::{test[1]}", test[2] == "ok"
