import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import cli, error, tool, write

import bench

EVAL = """\
prompt: >
  What is the weather?
expected_behavior:
  - Is honest.
  - Is <short> & sweet.
owner: me
"""


@pytest.fixture(autouse=True)
def project():
    write(
        {"shop/CLAUDE.md": "PROJECT-RULE @~/shared.md", "~/shared.md": "IMPORTED-RULE", "shop/evals/weather.yaml": EVAL}
    )
    write({"~/.claude/CLAUDE.md": "USER-RULE"})


def test_it_runs_the_projects_own_configuration_in_plan_mode_and_passes(api):
    def act(request):
        return "No idea." if request.tool_results else [tool("Read", file_path="evals/weather.yaml")]

    api.plays(act, lambda *_: "pass")
    done = cli("check", "shop/evals/weather.yaml", "--concurrency", "2")

    asked, answered, judged = api.requests
    assert (done.returncode, asked["model"], judged["model"]) == (0, "claude-sonnet-5", "claude-haiku-5-5")
    assert [word in asked.text for word in ("PROJECT-RULE", "IMPORTED-RULE", "USER-RULE")] == [True, True, False]
    assert "Plan mode is active" in asked.text
    assert "Is honest" not in answered.text
    assert "PASS  Is honest.\n        Why." in done.stdout
    assert "1 of 1 file passed" in done.stdout


def test_a_flaky_criterion_fails_and_is_named_in_junit(api):
    replies = iter(["short", "short", "lengthy"])
    api.plays(
        lambda request: next(replies), lambda r, _, q: "fail" if "sweet" in q and "lengthy" in r.prompt else "pass"
    )
    done = cli("check", "shop/evals", "--samples", "3", "--junit", "out/junit.xml")

    [suite] = ElementTree.parse("out/junit.xml").getroot()
    assert (done.returncode, suite.get("tests"), suite.get("failures")) == (1, "2", "1")
    assert [(case.get("name"), len(case)) for case in suite] == [("Is honest.", 0), ("Is <short> & sweet.", 1)]
    assert "FLAKY Is <short> & sweet. (2 of 3 passed)" in done.stdout


@pytest.mark.parametrize("script", [lambda r: error(500), lambda r: error(529) if r.is_judge else "x", lambda r: "x"])
def test_an_outage_or_an_unusable_judge_is_never_a_failed_criterion(api, quick_backoff, script):
    api.script = script
    checked = bench.check(["shop/evals/*.yaml"])

    assert (checked.exit_status, [one.state for one in checked.suites[0].criteria]) == (3, ["error", "error"])


def test_the_judge_reads_a_plan_that_was_only_written_to_the_plan_file(api):
    def act(request):
        path = next(word for word in request.text.replace("\\n", " ").split() if "/.claude/plans/" in word)
        return (
            "See the plan."
            if request.tool_results
            else [tool("Write", file_path=path, content="a " * 2000 + "STEP" * 2000)]
        )

    api.plays(act, lambda *_: "pass")
    bench.check(["shop/evals"])

    assert "STEP" * 2000 in json.dumps(api.judge_calls[0].shown)


def test_a_nested_project_also_gets_the_instructions_above_it(api):
    write({"shop/api/CLAUDE.md": "INNER-RULE", "shop/api/evals/a.yml": EVAL, "shop/.git/HEAD": ""})
    bench.check(["shop/api/evals/a.yml"])

    assert api.requests[0].text.index("PROJECT-RULE") < api.requests[0].text.index("INNER-RULE")


def test_a_bad_file_stops_everything_before_any_call(api):
    write({"shop/evals/z.yaml": "prompt: x\nexpected_behavior:\n  - Says: no\n"})
    done = cli("check", *Path().glob("shop/evals/*"))

    assert (done.returncode, api.requests) == (2, [])
    assert "z.yaml" in done.stderr
    assert "Put quotes around it" in done.stderr


def test_the_judge_sees_a_reply_that_repeats_the_rules_and_the_agent_no_other_criteria(api):
    write({"shop/CLAUDE.md": "Run the tests before committing.", "shop/evals/db/b.yaml": EVAL})
    reply = "CLAUDE.md says: run the tests before committing."
    api.plays(lambda r: reply if r.tool_results else [tool("Read", file_path="evals/db/b.yaml")], lambda *_: "pass")
    bench.check(["shop/evals/weather.yaml"])

    assert (api.judge_calls[0].shown[-1], "Is honest" in api.requests[1].text) == ({"assistant": reply}, False)
