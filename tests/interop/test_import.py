import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli, contents, write

import bench
from bench.content.yaml_reader import read_document
from bench.content.yaml_writer import as_yaml

TASK = {
    "prompt": "Answer q.md.",
    "workspaceFiles": [{"path": "q.md", "content": "Why?"}],
    "allowedTools": ["Read", "Wriet"],
    "expectedAnswer": "Because.",
    "criticalRequirements": ["Gives a reason"],
    "gradingGuidelines": "Be strict.\n\nNOTE: this is the BASELINE scenario (no CLAUDE.md).",
    "scoringDimensions": [{"name": "Goal Finding", "weight": 0.7}, {"name": "Total", "weight": 0.3}],
    "createdAt": "2026",
}
GUIDED = TASK | {
    "id": "why-guided",
    "claudeMdFiles": [
        {"role": "project", "content": "PROJECT"},
        {"role": "user", "content": "", "loadFromFile": "u.md"},
    ],
    "rules": [{"name": "a/b", "content": "RULE"}],
    "skills": [{"name": "tidy", "content": "---\ndescription: SKILL\n---\nx"}],
    "subagents": [{"name": "helper", "description": "Helps: a lot", "prompt": "x", "tools": ["Read", "Grep"]}],
    "criticalRequirements": ["Follows CLAUDE.md"],
    "retries": 3,
}
SECRET = "plainsecretvalue"
PROVIDER = {
    "name": "My gateway",
    "provider": {
        "kind": "api",
        "baseUrl": f"https://me:{SECRET}@gw.test/v1?k={SECRET}",
        "apiKey": SECRET,
        "model": "m1",
    },
    "thinking": {"kind": "enabled", "budgetTokens": 2000},
    "effort": "none",
    "timeoutSeconds": 300,
}


def test_scenarios_that_share_a_task_become_variants_under_one_rubric_and_run(api):
    write({"in/b.json": GUIDED, "in/a.json": TASK | {"id": "why-plain"}, "in/u.md": "USER"})
    done = cli("import", "in/b.json", "in/a.json", "-o", "out")
    loaded = bench.load("out")

    assert (list(loaded.variants), list(loaded.prompts), loaded.samples) == (["baseline", "guided"], ["why"], 5)
    rubric = loaded.scoring.rubrics["why"]
    assert (rubric.guidelines, rubric.critical, rubric.expected) == ("Be strict.", ["Gives a reason"], "Because.")
    assert {name: one.weight for name, one in rubric.dimensions.items()} == {"goal_finding": 0.7, "total-2": 0.3}
    assert [
        word for word in ("b.json: its rubric gives way", "BASELINE", "retries", "Wriet") if word not in done.stdout
    ] == []
    bench.run("out", options=bench.Options(judge=True, max_runs=2))
    assert any(
        all(word in one.text for word in ("PROJECT", "USER", "RULE", "SKILL", "Helps: a lot")) for one in api.requests
    )
    assert bench.report().summary.comparisons[0].metric == "judge.total"


def test_no_secret_is_copied_or_shown():
    config = {"transport": "http", "url": "https://docs.test/mcp", "headers": {"Authorization": f"Bearer {SECRET}"}}
    oauth = {"provider": {"kind": "oauth", "oauthToken": SECRET, "model": "m2"}}
    write({"s.json": TASK | {"mcpServers": [{"name": "docs", "config": config}]}, "p.json": [PROVIDER, oauth]})
    done = cli("import", "s.json", "p.json", "-o", "out")
    first, second = bench.load("out").variants.values()

    assert SECRET not in f"{contents('out')}{done.stdout}{done.stderr}"
    assert (first.agent.base_url, first.agent.api_key_env, first.agent.thinking) == (
        "https://gw.test/v1",
        "MY_GATEWAY_API_KEY",
        2000,
    )
    assert (second.agent.model, second.agent.base_url, "mcp__docs" in second.agent.allowed_tools) == ("m2", None, True)
    assert first.mcp_servers["docs"]["headers"] == {"Authorization": "${DOCS_AUTHORIZATION}"}


def test_a_key_in_an_address_isnt_copied():
    write({"s.json": TASK, "p.json": {"provider": PROVIDER["provider"] | {"baseUrl": f"https://gw.test/{SECRET}"}}})
    bench.import_files(["s.json", "p.json"], "out")

    assert SECRET not in str(contents("out"))


def test_a_pair_keeps_its_order_and_all_that_it_holds():
    helpers = [{"name": name, "description": "d", "prompt": "x"} for name in ("审查", "测试")]
    task = {"prompt": "Write a CLAUDE.md.", "criticalRequirements": ["The CLAUDE.md is short"], "allowedTools": None}
    before = task | {"id": "before", "subagents": helpers, "maxTurns": 3}
    write({"s.json": [before, task | {"id": "after", "rules": [{"name": "r", "content": "x"}]}]})
    loaded = bench.import_files(["s.json"], "out").experiment
    [prompt] = loaded.prompts.values()

    assert (list(loaded.variants), len(loaded.variants["before"].config)) == (["before", "after"], 2)
    assert (prompt.limits.max_turns, loaded.scoring.rubrics[prompt.id].critical) == (15, ["The CLAUDE.md is short"])


def test_harness_prompts_keep_their_turns_times_and_answers():
    rows = [
        {"id": "007", "input": "a", "expected": "1e5", "timeout": 30_000, "metadata": {"on": "no", "n": 1.5}},
        {"id": "007", "input": ["b", "c"], "reference": "r", "hint": "h"},
    ]
    write({"p.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, rows))})
    loaded = bench.import_files(["p.jsonl"], "out").experiment

    first, second = loaded.prompts.values()
    assert (first.id, first.limits.minutes, first.metadata) == ("007", 0.5, {"on": "no", "n": 1.5})
    assert (second.id, second.turns) == ("007-2", ["b", "c"])
    assert [(one.expected, one.guidelines) for one in loaded.scoring.rubrics.values()] == [("1e5", None), ("r", "h")]


def test_eval_files_compare_their_project_with_no_configuration():
    write({"shop/CLAUDE.md": "RULE", "shop/app.py": "", "shop/evals/a.yaml": "prompt: Hi\nexpected_behavior: [Greets]"})
    loaded = bench.import_files(["shop/evals"], "out").experiment

    files = [sorted(loaded.workspace_files(variant, loaded.prompts["a"])) for variant in loaded.variants.values()]
    assert files == [["app.py"], ["CLAUDE.md", "app.py"]]
    assert (loaded.variants["project"].agent.permission_mode, loaded.scoring.primary) == ("plan", "judge.criteria")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"hello": 1}, "this is no scenario"),
        (PROVIDER, "hold no task"),
        ({"provider": {"model": "m", "baseUrl": "http://[::1:80"}}, "in.json: provider.baseUrl"),
        ({"provider": {"model": "m", "baseUrl": "localhost:11434"}}, "in.json: provider.baseUrl"),
        (TASK | {"workspaceFiles": [{"path": "../x"}]}, "leaves the workspace"),
        (TASK | {"mcpServers": [{"name": "x", "config": {}}]}, "exactly one of"),
    ],
)
def test_bad_input_leaves_nothing_behind(data, message):
    write({"in.json": data})
    with pytest.raises(bench.InputError, match=message):
        bench.import_files(["in.json"], "deep/out")

    assert not Path("deep").exists()


def test_it_replaces_nothing():
    write({"s.json": TASK, "out/prompts.yaml": "mine"})

    assert (cli("import", "s.json", "-o", "out").returncode, contents("out")) == (2, {"prompts.yaml": b"mine"})


@given(st.text() | st.sampled_from(["1e5", "007", "no", "TRUE", "~", "a #b", " x\n y\n", ".5", "<<"]))
def test_any_text_is_read_back_as_it_was_written(value):
    write({"x.yaml": as_yaml({"key": value})})

    assert read_document(Path("x.yaml"))[0] == {"key": value}
