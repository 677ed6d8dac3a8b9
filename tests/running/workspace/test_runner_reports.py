"""Checks that go by named tests, and dependencies that prompts share."""

import json
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import commit, experiment, need_sandbox, text

import bench
from bench.running.workspace.runner_reports import passed_in

JUNIT = """<?xml version="1.0"?><testsuites><testsuite name="pytest">
<testcase classname="t" name="ok"><system-out>x</system-out></testcase>
<testcase classname="t" name="skip"><skipped/></testcase>
<testcase classname="t" name="twice"/><testcase classname="t" name="twice"><error/></testcase></testsuite>
<testsuite name="cart"><testsuite name="add"><testcase classname="test" name="one"/></testsuite></testsuite>
</testsuites>"""
STATUSES = {"cart\nadds": "passed", "b": "failed", "c": "pending", "half \ud83d": "passed"}
ASSERTIONS = [{"fullName": name, "status": status} for name, status in STATUSES.items()]
JEST = {"testResults": [{"name": "a.js", "assertionResults": ASSERTIONS}]}
GO = """go: a warning
{"Time":"1","Action":"pass","Package":"shop","Test":"TestA/one"}
{"Time":"1","Action":"fail","Package":"shop","Test":"TestA"}
{"Time":"1","Action":"skip","Package":"shop","Test":"TestB"}
{"Time":"1","Action":"pass","Package":"other"}"""
CARGO = """     Running tests/cart.rs (target/debug/deps/cart-1a2b)
test adds ... ok
test overflows - should panic ... ok
test slow ... ignored, too slow
     Running unittests src/lib.rs (target/debug/deps/shop-3c4d)
test adds ... FAILED
test result: FAILED. 0 passed"""


@pytest.mark.parametrize(
    ("report", "passed"),
    [
        (JUNIT, {"t::ok", "cart::add::one"}),
        (json.dumps(JEST), {"a.js::cart adds", "a.js::half ?"}),
        (GO, {"shop::TestA/one"}),
        (CARGO, {"tests/cart.rs::adds", "tests/cart.rs::overflows"}),
        ("<testsuite><testcase name='a'><failure/></testcase></testsuite>", set()),
        ("3 passed", None),
    ],
)
def test_each_runners_report_is_read(report, passed):
    assert passed_in(report.encode()) == passed


@given(st.dictionaries(st.text('ab<&"é:', min_size=1), st.booleans(), min_size=1), st.integers(1, 60))
def test_a_whole_report_gives_its_passes_and_a_cut_one_gives_none(tests, cut):
    cases = (f"<testcase name={quoteattr(name)}>{'' if ok else '<failure/>'}</testcase>" for name, ok in tests.items())
    report = f"<testsuite>{''.join(cases)}</testsuite>".encode()

    assert passed_in(report) == {name for name, ok in tests.items() if ok}
    assert passed_in(report[:-cut]) is None


def test_the_named_tests_decide_and_not_the_exit_status(api):
    need_sandbox()
    report = "<testsuite><testcase name='a'/><testcase name='b'><failure/></testcase></testsuite>"
    reporting = f'echo "{report}" > $BENCH_TEST_REPORT'
    Path("required.txt").write_bytes(b"\xef\xbb\xbfa\r\n\r\n")
    checks = {
        "others fail": {"command": f"{reporting}; false", "fail_to_pass": "required.txt"},
        "one fails": {"command": reporting, "fail_to_pass": ["a"], "pass_to_pass": ["b"]},
        "no report": {"command": "true", "fail_to_pass": ["a"]},
        "new go test": {
            "command": f"! ls mine_test.go && {reporting}",
            "fail_to_pass": ["a"],
            "files": {"x": text("")},
        },
    }
    solution = {"files": {"mine_test.go": text("")}}
    prompts = [{"id": name, "input": name, "checks": [check], "solution": solution} for name, check in checks.items()]

    trials = bench.plan(experiment(prompts=prompts)).solutions

    assert {trial.prompt: (trial.verdict, trial.detail.partition("[")[2]) for trial in trials} == {
        "others fail": ("passes already", ""),
        "one fails": ("still fails", "these tests didn't pass: b]"),
        "no report": ("still fails", "no test was reported]"),
        "new go test": ("passes already", ""),
    }


def test_what_dependencies_built_is_older_than_each_workspaces_own_files(api, tmp_path):
    need_sandbox()
    makefile = "out: in\n\tcp in out\n"
    first = commit({"Makefile": makefile, "in": "1", "gone/x": ""}, "2026-01-01")
    Path("shop/gone/x").unlink()
    revisions = {value: commit({"in": value}, "2026-01-02") for value in "23"}
    install = (
        f"echo once >> {tmp_path}/log; make; pwd > where; touch gone/built CLAUDE.md; mkdir -p ~/.cache/pip ~/kept"
    )
    command = (
        "make && grep {} out && grep -x $PWD where && ls ~/kept && ! ls gone && ! ls CLAUDE.md && ! ls ~/.cache/pip"
    )
    prompts = [
        {
            "input": value,
            "workspace": {"path": "shop", "revision": revision},
            "dependencies": {"setup": install, "revision": first},
            "checks": [{"command": command.format(value) + ' && [ -z "$(git status --porcelain)" ]'}],
        }
        for value, revision in revisions.items()
    ]
    prompts[1]["setup"] = "echo changed >> where"

    batch = bench.run(experiment(prompts=prompts))

    assert [(result.passed, result.output[:2]) for result in batch.check_results] == [(True, "cp")] * 2
    assert (tmp_path / "log").read_text() == "once\n"
