from pathlib import Path

from support import WITH_TOOLS, contents, experiment, need_sandbox, text, tool, write

import bench


def with_checks(**checks):
    prompt = {
        "id": "p",
        "input": "go",
        "workspace": "repo",
        "checks": [one | {"name": name} for name, one in checks.items()],
    }
    return experiment(agent=WITH_TOOLS, variants={"v": {"setup": "echo built > built.txt"}}, prompts=[prompt])


def outcomes():
    values = bench.scores().set_index("metric")["value"]
    return {name.removeprefix("check."): bool(value) for name, value in values.items() if name.startswith("check.")}


def test_checks_run_on_what_the_agent_left_and_can_be_edited_afterwards(api):
    need_sandbox()
    write({"repo/old.txt": "x", "repo/value.txt": "1", "hidden.sh": 'test "$(cat value.txt)" = 2 # HIDDEN-TEST'})
    api.uses_tools(tool("Bash", command="grep -r HIDDEN . ; rm old.txt; echo 2 > value.txt; mkdir empty"))
    hidden = {"command": "sh tests/hidden.sh", "files": {"tests/hidden.sh": "hidden.sh"}}
    bench.run(with_checks(hidden=hidden, old={"file_exists": "old.txt"}, used={"tool_used": "Bash"}))

    assert outcomes() == {"hidden": True, "old": False, "used": True}
    assert not any("HIDDEN-TEST" in request.text for request in api.requests)

    write({"hidden.sh": "exit 1"})
    with_checks(
        hidden=hidden,
        built={"file_contains": {"path": "built.txt", "text": "built"}},
        empty={"file_exists": "empty"},
        slow={"command": "sleep 60", "minutes": 0.005},
    )
    assert outcomes() == {"hidden": False, "built": True, "empty": True, "slow": False}
    assert len(api.requests) == 2
    assert any("failed in every run" in note for note in bench.report().summary.notes)


def test_what_the_agent_wrote_cant_reach_out_through_a_check(api, home):
    need_sandbox()
    write({"repo/x": "", "~/keep/test.sh": "the user's own", "~/.claude/.credentials.json": "x"})
    api.uses_tools(
        tool(
            "Bash",
            command=f"ln -s {home}/keep tests; ln -s {home}/keep/test.sh peek; echo 'touch {home}/made' > run.sh",
        )
    )
    bench.run(
        with_checks(
            escaped={"command": "sh run.sh", "files": {"tests/test.sh": text("hidden")}},
            read={"command": f"cat ~/.claude/.credentials.json || cat {Path.cwd()}/experiment.yaml"},
            peeked={"file_contains": {"path": "peek", "text": "own"}},
        )
    )

    assert outcomes() == {"escaped": False, "read": False, "peeked": False}
    assert contents(home) == {".claude/.credentials.json": b"x", "keep/test.sh": b"the user's own"}


def test_checks_that_cant_be_made_are_missing_and_the_report_still_comes(api, home):
    variants = {"v": {"setup": f"mkdir {home}/only-once"}}
    bench.run(experiment(variants=variants, prompts=["go"]))
    experiment(variants=variants, prompts=[{"input": "go", "checks": [{"file_exists": "x"}]}])
    summary = bench.report().summary

    assert "passed" not in summary.metrics
    assert "Checks of 1 run are missing, not failed: they couldn't be made." in summary.notes
