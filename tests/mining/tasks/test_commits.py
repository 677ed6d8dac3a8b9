"""Which commits are candidates, which commands they get, and which names their tests need."""

import json
from pathlib import Path

import pytest
from support import git
from toy_history import begin, commit, feature, merge

from bench.content.git import Repository
from bench.mining.tasks.commits import Finder
from bench.mining.tasks.new_code import is_described_in, new_names
from bench.mining.tasks.prove import commands_for

REPORT = '"$BENCH_TEST_REPORT"'


def find():
    finder = Finder(Repository(Path("shop").resolve()))
    return list(finder), finder


def only(files, before=None):
    begin(before)
    commit("Change it", files)
    [change], _ = find()
    return change


def test_a_pull_request_is_one_change_and_a_whole_branch_gives_its_own():
    begin()
    git("checkout", "-b", "topic")
    commit("Write the test\n\nSigned-off-by: x <x@example.com>", {"tests/test_a.sh": "sh lib/a.sh\n"})
    commit("Write the code", {"lib/a.sh": "echo a\n"})
    pull_request = merge("topic", "Merge pull request #7 from x/topic\n\nSupport a")
    git("checkout", "-b", "stable")
    on_stable = [feature("b"), feature("c")]
    merge("stable", "Merge branch 'stable'")
    git("checkout", "-b", "work")
    in_release = [feature("d", "Add d (#8)"), feature("e", "Add e (#9)")]
    merge("work", "Merge pull request #10 from x/work")

    changes, finder = find()

    assert [change.commit.id for change in changes] == [*in_release[::-1], *on_stable[::-1], pull_request]
    assert changes[-1].description == "Support a\n\nWrite the test\n\nWrite the code"
    assert changes[-1].files("source", "test") == ["lib/a.sh", "tests/test_a.sh"]
    assert (finder.commits, finder.skipped) == (7, {"merging a whole branch": 2})


def test_what_makes_no_task_is_counted_by_its_reason():
    begin()
    kept = feature("kept")
    commit("Docs", {"README.md": "x"})
    commit("Only tests", {"tests/test_x.sh": "true", "docs/conf.py": "x = 1"})
    feature("bulk", **{"lib/table.sh": "echo\n" * 400})
    feature("made", **{"lib/made_pb2.py": "x = 1"})
    feature("marked", **{"lib/marked.go": "// Code generated. DO NOT EDIT."})
    commit("Data", {"lib/base.sh": "echo", "tests/fixtures/in.sh": "x", "tests/.snapshot/out.js": "x"})
    feature("regretted")
    git("revert", "--no-edit", "HEAD")
    for setting in ("diff.noprefix", "log.showSignature", "grep.lineNumber"):
        git("config", setting, "true")
    git("config", "color.ui", "always")

    changes, finder = find()

    assert [change.commit.id for change in changes] == [kept]
    assert changes[0].diff(["lib/kept.sh"]).startswith("diff --git a/lib/kept.sh b/lib/kept.sh\n")
    assert finder.skipped == {
        "reverting or reverted": 2,
        "generated": 2,
        "too large": 1,
        "with no test file to run": 1,
        "with no change to source": 1,
        "with no change to tests": 1,
    }


def test_a_change_that_was_picked_onto_another_branch_counts_once():
    begin()
    git("checkout", "-b", "stable")
    feature("a", "Backport a")
    git("checkout", "main")
    feature("a")
    merge("stable", "Merge stable into main")

    changes, finder = find()

    assert (len(changes), finder.skipped["repeating another"]) == (1, 1)


def package(**keys):
    return {"package.json": json.dumps(keys)}


JS = {"src/a.ts": "export const a = 1", "test/a.test.ts": "import 'node:test'", "test/_helpers.ts": "x"}
PYTHON = {"src/shop/a.py": "a = 1", "tests/test_a.py": "x", "tests/conftest.py": "x"}
PIP = "python3 -m venv .venv && .venv/bin/pip install --quiet"


@pytest.mark.parametrize(
    ("before", "files", "setup", "test"),
    [
        (
            {
                "pyproject.toml": '[project]\n[dependency-groups]\na = ["six"]\n'
                'tests = ["pytest", {include-group = "a"}]',
                "pdm.lock": '[[package]]\nname = "pytest"\nversion = "8.1.0"',
            },
            PYTHON,
            f"{PIP} pytest==8.1.0 six -e .",
            f"python3 -m pytest --junitxml={REPORT} --continue-on-collection-errors --maxfail=0 -q tests/test_a.py",
        ),
        (
            {"setup.py": "", "requirements/tests.txt": "six", "requirements/docs.txt": "sphinx"},
            PYTHON,
            f"{PIP} -r requirements/tests.txt && .venv/bin/pip install --quiet pytest -e '.[test,tests,testing]'",
            "tests/test_a.py",
        ),
        (
            package(scripts={"test": "lint && vitest run --coverage"}, devDependencies={"vitest": "4"}),
            JS,
            "npm install --no-package-lock",
            f"--outputFile.json={REPORT} --coverage.enabled=false test/a.test.ts",
        ),
        (
            package(scripts={"test": "cross-env TZ=UTC jest -c jest.json"}, dependencies={"a": "1"})
            | {"package-lock.json": "{}"},
            JS,
            "npm ci",
            f"TZ=UTC jest --json --outputFile={REPORT} --ci --coverage=false --runTestsByPath -c jest.json "
            "test/a.test.ts",
        ),
        (
            package(packageManager="yarn@4.1.0+sha", devDependencies={"jest": "29"}) | {"yarn.lock": ""},
            JS,
            "npx --yes yarn@4.1.0 install --frozen-lockfile",
            "--runTestsByPath test/a.test.ts",
        ),
        (package(scripts={"test": "node --import tsx --test test/*.ts"}), JS, None, "--import tsx test/a.test.ts"),
        (
            {"go.mod": "module shop"},
            {"a/a.go": "package a", "a/a_test.go": "x", "a/testdata/in.go": "x"},
            "go mod download && { go test -vet=off -exec=true ./... || true; }",
            "go test -json -count=1 -vet=off ./a",
        ),
        (
            {"Cargo.toml": ""},
            {"src/lib.rs": "fn a() {}", "tests/parse.rs": "x", "tests/common/mod.rs": "x"},
            "cargo fetch",
            "cargo test --no-fail-fast --offline --workspace --test=parse",
        ),
    ],
)
def test_commands_are_detected(before, files, setup, test, monkeypatch):
    change = only(files, before)
    monkeypatch.setattr("shutil.which", lambda program: None)

    commands = commands_for(change, None, None)

    assert commands.setup == setup
    assert commands.test.endswith(test)


def test_a_given_command_gets_the_files_as_text_and_a_known_runner_reports():
    change = only({"a.py": "a = 1", "tests/test_$(x) y.py": "x"})

    assert commands_for(change, None, "make check").test == "make check 'tests/test_$(x) y.py'"
    assert commands_for(change, None, "make check").setup is None
    assert commands_for(change, None, "make && pytest -x").test.startswith(f"make && pytest --junitxml={REPORT} ")


def test_new_names_are_those_that_an_agent_could_not_guess():
    source = """\
import zoneinfo
def total(items, with_tax=False):
    \"\"\"Counts in_a_docstring.\"\"\"
    running_sum = items.casefold()
    # in_a_comment
    raise BasketError("a basket overflows", "--strict")
class BasketError(Exception): ...
"""
    test = """\
import zoneinfo
from shop.pricing import total, BasketError
def test_total():
    running_sum = total("in_a_docstring".casefold(), with_tax=True)
    assert "in_a_comment" and "a basket overflows" and "--strict"
"""
    before = {"shop/old.py": "from x import items, Exception, False; total_cost = 1; def f(): raise"}
    change = only({"shop/pricing.py": source, "tests/test_pricing.py": test}, before)

    assert new_names(change) == ["--strict", "BasketError", "pricing", "total", "with_tax"]
    assert is_described_in("Raise `BasketError` when it is full.", change)
    assert not is_described_in("Keep the total in cents, as `total_cost` does.", change)
