import json
from pathlib import Path

import pytest
from support import MESSAGES, experiment, text, write

import bench
from bench.content import yaml_reader
from bench.experiment.schedule import matrix

HEAD = "agent: {model: m}\n"
VARIANTS, PROMPTS = "variants: {a: {}}\n", "prompts: [hello]\n"


def load(source):
    write({"e.yaml": source})
    return bench.load("e.yaml")


def texts(loaded, name, scope="config"):
    tree = getattr(loaded.variants[name], scope)
    return {path: file and loaded.contents.text(file) for path, file in tree.items()}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (HEAD + VARIANTS + PROMPTS + "sampels: 2", "e.yaml:4: sampels: unknown key 'sampels'. Did you mean 'samples'?"),
        (HEAD + PROMPTS + "variants:\n  a:\n    claudemd: x", "e.yaml:5: variants.a.claudemd: unknown key"),
        (HEAD + PROMPTS + "variants:\n  a: {}\n  a: {}", "e.yaml:5: the key 'a' appears twice"),
        (HEAD + VARIANTS + "prompts:\n- {id: 1, input: x}\n- {id: '1', input: y}", "e.yaml:5: prompts[2]: the id '1'"),
        (HEAD + VARIANTS + PROMPTS + "primary: word_per_turn", "Did you mean 'words_per_turn'?"),
        (HEAD + VARIANTS + PROMPTS + "margins: {judge.prose: 1}", "Did you mean 'judge.prose_quality'?"),
        (HEAD + VARIANTS + PROMPTS + "primary: passed", "Give a prompt some `checks`"),
        (HEAD + VARIANTS + PROMPTS + "setpoints: {wrds_per_turn: 3}", "Did you mean 'words_per_turn'?"),
        (HEAD + VARIANTS + PROMPTS + "goals: {cost_usd: lowr}", "Did you mean 'lower'?"),
        (HEAD + VARIANTS + PROMPTS + "baseline: b", "e.yaml:4: baseline: there is no variant 'b'"),
        (HEAD + VARIANTS + PROMPTS + "samples: 0", "e.yaml:4: samples: this should be greater than or equal to 1"),
        (HEAD + VARIANTS + PROMPTS + "samples: 9999999", "over the limit of 1,000,000"),
        (HEAD + VARIANTS + PROMPTS + "max_wait: soon", "Write it like 90s"),
        (HEAD + VARIANTS + PROMPTS + "metrics: {m: {regex: '('}}", "metrics.m.regex: not a valid regular expression"),
        (HEAD + VARIANTS + PROMPTS + "judge: {axes: [prose_qualty]}", "Did you mean 'prose_quality'?"),
        (HEAD + VARIANTS + "prompts: [{input: x, files: {../up: {text: x}}}]", "'../up' leaves the workspace"),
        (HEAD + VARIANTS + "prompts: [{input: x, checks: [{file_exists: /etc/x}]}]", "leaves the workspace"),
        (HEAD + VARIANTS + "prompts: [{input: x, checks: [{contians: y}]}]", "Did you mean 'contains'?"),
        (HEAD + VARIANTS + "prompts: [{input: ' '}]", "this is empty"),
        (HEAD + VARIANTS + "prompts: []", "this is empty"),
        (HEAD + VARIANTS + "prompts: nowhere.jsonl", "nowhere.jsonl doesn't exist"),
        (HEAD + PROMPTS + "variants: {a: {files: {~/x: {text: x}}}}", "leaves the workspace"),
        (HEAD + PROMPTS + "variants: {a: {rules: {../../x: {text: x}}}}", "leaves the workspace"),
        (HEAD + PROMPTS + "variants: {a: {claude_md: Be brief.}}", "or write {text: ...}"),
        (HEAD + PROMPTS + "variants: {a: {extends: b}, b: {extends: a}}", "extending itself"),
        (HEAD + PROMPTS + "variants: {a: {claude_md: {text: '# Tone'}, drop_sections: Ton}}", "Did you mean 'Tone'?"),
        (HEAD + PROMPTS + "variants: {a: {subagents: [{text: x}]}}", "without `name` and `description`"),
        (HEAD + PROMPTS + "variants: {a: {mcp_servers: {s: {comand: x}}}}", "Did you mean 'command'?"),
        (HEAD + PROMPTS + "variants: [a, b]", "e.yaml:3: variants: expected a mapping"),
        ("agent: {model: m, api_key: x}\n" + VARIANTS + PROMPTS, "Keys never go in this file"),
        ("agent: {model: m, kind: messages}\nvariants: {a: {setup: x}}\n" + PROMPTS, "can't use `setup`"),
        (HEAD + PROMPTS + "variants: {a: {agent: {disallowed_tools: [bash]}}}", "Did you mean 'Bash'?"),
        (HEAD + VARIANTS + "prompts: [{input: x, checks: [{tool_not_used: Bsah}]}]", "Did you mean 'Bash'?"),
        (HEAD + VARIANTS + "prompts:\n- What does # mean?", "YAML drops everything from ' #' on"),
        (HEAD + VARIANTS + "prompts:\n- Why does issue #12 fail?", "e.yaml:4: YAML drops everything from ' #' on"),
        (HEAD + VARIANTS + "prompts:\n- Explain this: why?", "Put quotes around text"),
        (HEAD + VARIANTS + PROMPTS + 'metrics: {m: {regex: "\\bword"}}', "is a backspace"),
        (HEAD + PROMPTS + 'variants: {a: {claude_md: {text: "# A\\n```\\n# B"}, drop_sections: A}}', "never closed"),
        (VARIANTS + PROMPTS, "'model' is missing"),
        (HEAD + VARIANTS + "prompts:\n\t- x", "e.yaml:4: not valid YAML"),
        (HEAD + VARIANTS + "prompts: &p [*p]", "over the limit"),
        ("[" * 500 + "]" * 500, "nested more than"),
        (PROMPTS, "'variants' is missing"),
        ("name: é".encode("utf-16"), "isn't UTF-8 text"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_bad_input_gets_one_line_with_place_cause_and_fix(source, message):
    with pytest.raises(bench.InputError) as caught:
        load(source)
    assert message in str(caught.value)
    assert str(caught.value).startswith("e.yaml")
    assert "\n" not in str(caught.value)


def test_a_key_pasted_in_place_of_its_variable_isnt_repeated():
    with pytest.raises(bench.InputError) as caught:
        load("agent: {model: m, api_key_env: sk-ant-12345}\n" + VARIANTS + PROMPTS)
    assert "12345" not in str(caught.value)


def test_expanding_aliases_is_bounded(monkeypatch):
    monkeypatch.setattr(yaml_reader, "MAX_VALUES", 10_000)
    levels = "".join(f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]\n" for n in range(12))
    with pytest.raises(bench.InputError, match="aliases expanded"):
        load("l0: &l0 x\n" + levels)


def test_names_are_kept_as_written():
    source = """\ufeff
agent: &agent {model: 4.10}

baseline: off
variants:
  on: {agent: {<<: *agent, effort: low}}
  off:
  no: {extends: on}
  4.6: {}
  4.60: {extends: 4.6}
prompts: [{id: 007, input: 42}, {id: 1.10, input: yes}, {id: 2027-01-02, input: true}]
"""
    loaded = load(source.replace("\n", "\r\n"))

    assert list(loaded.variants) == ["on", "off", "no", "4.6", "4.60"]
    assert (loaded.scoring.baseline, loaded.variants["no"].agent.model) == ("off", "4.10")
    assert {name: p.turns for name, p in loaded.prompts.items()} == {
        "007": ["42"],
        "1.10": ["yes"],
        "2027-01-02": ["true"],
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "p.jsonl",
            '\ufeff{"id": 1, "input": "a, b"}\r\n\r\n{"id": "2", "input": ["c\\nd", "é"], "expected": null}\r\n',
        ),
        ("p.json", '[{"id": 1, "input": "a, b"}, {"id": 2, "input": ["c\\nd", "é"]}]'),
        ("p.YAML", 'prompts:\n- {id: 1, input: "a, b"}\n- {id: 2, input: ["c\\nd", é]}'),
        ("p.csv", 'id,input,input_2\n1,"a, b",\n2,"c\nd",é\n'),
        ("p.csv", '\ufeffMy prompts;;\r\n\r\nID; Input ;Input 2\r\n1;a, b\r\n;;\r\n2;"c\r\nd";é\r\n'),
        ("p.tsv", 'id\tprompt\tprompt-2\n1\ta, b\t\n2\t"c\nd"\té\n'),
    ],
)
def test_every_kind_of_prompt_file_gives_the_same_prompts(name, content):
    write({name: content})
    prompts = bench.load(experiment(prompts=name)).prompts

    assert {name: prompt.turns for name, prompt in prompts.items()} == {"1": ["a, b"], "2": ["c\nd", "é"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", '{"input": "a"}\n\n{"input": "b",}', "p.jsonl:3: not valid JSON"),
        ("p.jsonl", '{"input": "a", "input": "b"}', "p.jsonl:1: the key 'input' appears twice"),
        ("p.jsonl", "\n", "holds no prompts"),
        ("p.csv", "id,input\n1,one, two\n", "p.csv:2: more cells than columns"),
        ("p.csv", 'input\n"one", two\n', "p.csv:2: not valid CSV"),
        ("p.csv", 'input,topic,metadata\na,x,"{""topic"": ""y""}"\n', "'topic' has another value in `metadata`"),
        ("p.jsonl", '{"input": "a", "check": []}', "Did you mean 'checks'?"),
        ("p.jsonl", '{"input": "a", "prompt": "b"}', "both `input` and `prompt`"),
        ("p.csv", 'id,input\n1,"open\n2,x\n', "p.csv:2: not valid CSV"),
        ("p.csv", "id,input,worksapce\n1,a,repo\n", "Did you mean 'workspace'?"),
        ("p.csv", "input,\nHello, world\n", "more cells than columns"),
        ("p.csv", "Prompt,Prompt #\nHi,1\n", "the same turn as another"),
        ("p.csv", "id,question\n1,a\n", "no header row with 'input'"),
        ("p.csv", "prompt,input\nTranslate,Hello\n", "both `input` and `prompt`"),
        ("p.txt", "a", "can't tell the format"),
    ],
)
def test_a_bad_prompt_file_names_its_line(name, content, message):
    write({name: content})
    with pytest.raises(bench.InputError) as caught:
        bench.load(experiment(prompts=name))
    assert message in str(caught.value)


def test_a_listed_file_is_never_taken_for_a_prompt():
    write({"my prompts.csv": 'Prompt,\nid,input\na,"  if x:\n    y"\n', "p.txt": "Hi"})

    assert [prompt.turns for prompt in bench.load(experiment(prompts=["my prompts.csv"])).prompts.values()] == [
        ["  if x:\n    y"]
    ]
    with pytest.raises(bench.InputError, match="can't tell the format"):
        bench.load(experiment(prompts=["p.txt"]))


@pytest.mark.parametrize(
    ("name", "content", "turn", "metadata"),
    [
        ("p.csv", "prompt\nHello, world; bye\n", "Hello, world; bye", {}),
        ("p.csv", 'prompt\n"Say ""a"", b" \n', 'Say "a", b', {}),
        ("p.csv", 'prompt,tag\n"a, ""b"" ,c" ,"x"\t', 'a, "b" ,c', {"tag": "x"}),
        ("p.csv", 'input,topic,metadata\na,food,"{""level"": 1}"\n', "a", {"topic": "food", "level": 1}),
        ("p.csv", "input,metadata,file,limit\na,old,x.py,3\n", "a", {"metadata": "old", "file": "x.py", "limit": "3"}),
        ("p.csv", 'input\n"Hello" she said, why?\n', '"Hello" she said, why?', {}),
        ("p.csv", "input,solution\na,It is 42.\n", "a", {"solution": "It is 42."}),
        ("p.csv", "input,lisibilité\na,haute\n", "a", {"lisibilité": "haute"}),
        (
            "p.jsonl",
            '{"prompt": "a", "tags": ["x"], "file": "x.py", "note": null}',
            "a",
            {"tags": ["x"], "file": "x.py"},
        ),
        ("p.json", '[{"input": "a", "level": 2, "metadata": {"b": 1}}]', "a", {"level": 2, "b": 1}),
    ],
)
def test_a_prompts_file_loses_nothing(name, content, turn, metadata):
    write({name: content})
    [prompt] = bench.load(experiment(prompts=name)).prompts.values()

    assert (prompt.turns, prompt.metadata) == ([turn], metadata)


def test_other_csv_columns_are_metadata():
    write({"p.csv": 'input,Category,checks\nhi,ui,"[{""contains"": ""x""}]"\n'})
    loaded = bench.load(experiment(prompts="p.csv"))

    [(name, prompt)] = loaded.prompts.items()
    assert prompt.metadata == {"category": "ui"}
    assert loaded.scoring.checks[name][0].contains == "x"


def test_extending_merges_mappings_replaces_lists_and_removes_with_null():
    write({"one.md": "1", "two.md": "2"})
    parent = {"rules": ["one.md", "two.md"], "settings": {"env": {"A": "1", "B": "2"}}, "claude_md": text("x")}
    variants = {
        "merged": {"extends": "parent", "rules": {"one": None, "new": text("3")}, "settings": {"env": {"A": None}}},
        "replaced": {"extends": "parent", "rules": ["two.md"], "claude_md": None},
        "parent": parent,
    }
    loaded = bench.load(experiment(variants=variants))

    assert texts(loaded, "parent") == {"rules/one.md": "1", "rules/two.md": "2"}
    assert texts(loaded, "merged") == {"rules/two.md": "2", "rules/new.md": "3"}
    assert loaded.variants["merged"].settings == {"env": {"B": "2"}}
    assert (texts(loaded, "replaced"), texts(loaded, "replaced", "workspace")) == ({"rules/two.md": "2"}, {})


def test_dropping_reaches_imports_and_points_out_what_survives():
    main = "# Tone\nNever flatter the user at all.\n@gone.md\n\n# Rest\n@kept.md\n"
    write(
        {
            "main.md": main,
            "gone.md": "x",
            "kept.md": "## tone\nDropped too.\n## Other\n- never flatter the user at all!\n",
        }
    )
    variants = {"all": {"user_claude_md": "main.md"}, "less": {"extends": "all", "drop_sections": ["Tone"]}}
    loaded = bench.load(experiment(variants=variants))

    assert texts(loaded, "less") == {
        "CLAUDE.md": "# Rest\n@kept.md\n",
        "kept.md": "## Other\n- never flatter the user at all!\n",
    }
    assert loaded.variants["less"].notes == [
        "dropped text survives in kept.md (1 sentence): “Never flatter the user at all.”"
    ]
    assert loaded.variants["all"].notes == []


def test_imports_that_loop_or_share_a_name_are_each_delivered_once():
    write(
        {"cfg/main.md": "@../a/x.md @../b/x.md `@../a/x.md`", "a/x.md": "A @../cfg/main.md", "b/x.md": "B @absent.md"}
    )
    loaded = bench.load(experiment(variants={"v": {"user_claude_md": "cfg/main.md"}}))

    delivered = texts(loaded, "v")
    assert sorted(text[0] for text in delivered.values()) == ["@", "A", "B"]
    assert delivered["imports/x.md"] == "A @../CLAUDE.md"
    assert delivered["CLAUDE.md"].endswith("`@../a/x.md`")
    assert loaded.variants["v"].left_out == ["the import @absent.md (no such file)"]


def test_a_rule_named_after_a_variant_is_renamed():
    write({"terse.md": "x"})
    assert list(bench.load(experiment(variants={"terse": {"rules": ["terse.md"]}})).variants["terse"].config) == [
        "rules/rule-1.md"
    ]


def test_what_a_variant_cant_use_is_pointed_out():
    variant = {"skills": {"s": text("x")}, "mcp_servers": {"db": {"command": "x"}}}
    notes = bench.load(experiment(variants={"v": variant})).variants["v"].notes

    assert notes == [
        "its skills can't be used, since `tools` lacks Skill",
        "calls to the MCP server 'db' are denied, since `allowed_tools` lacks mcp__db",
    ]


def test_a_workspace_leaves_out_the_experiment_hidden_tests_and_results():
    write({"code.py": "", "hidden/test.py": "", "results/old/batch.json": "", "reports/own.txt": ""})
    check = {"command": "true", "files": {"tests": "hidden"}}
    [workspace] = bench.load(
        experiment(prompts=[{"input": "x", "workspace": ".", "checks": [check]}])
    ).workspaces.values()

    assert list(workspace.files) == ["code.py", "reports/own.txt"]


def test_a_workspace_past_the_limit_is_refused_unread():
    write({"big/file": ""})
    with Path("big/file").open("wb") as file:
        file.truncate(2 << 30)
    with pytest.raises(bench.InputError, match="over the limit of 50,000 files or 1,024 MB"):
        bench.load(experiment(prompts=[{"input": "x", "workspace": "big"}]))


def test_a_secret_is_no_part_of_a_fingerprint_or_of_the_frozen_experiment():
    def variant(token):
        server = {"url": "http://127.0.0.1/", "headers": {"Authorization": token, "X-Key": "${FROM_ENV}"}}
        args = {"command": "x", "args": ["--token", token, f"postgres://me:{token}@db"]}
        return bench.load(experiment(variants={"v": {"mcp_servers": {"a": server, "b": args}}}))

    first, second = variant("first-t0ken"), variant("second-t0ken")
    assert first.variants["v"].fingerprint == second.variants["v"].fingerprint
    assert "t0ken" not in first.model_dump_json()
    assert "${FROM_ENV}" in json.dumps(first.variants["v"].mcp_servers)


def test_the_plan_goes_prompt_by_prompt_in_seeded_order():
    variants = {name: {} for name in "abc"}
    plan = matrix(bench.load(experiment(agent=MESSAGES, variants=variants, prompts=12, samples=2)))

    rounds = [plan[start : start + 3] for start in range(0, 72, 3)]
    assert all(len({(run.prompt, run.sample) for run in round_}) == 1 for round_ in rounds)
    assert len({tuple(run.variant for run in round_) for round_ in rounds}) > 3
    assert [run.prompt for run in plan[::6]] == [run.prompt for run in plan[5::6]]
    assert [run.prompt for run in plan] != sorted(run.prompt for run in plan)
    assert plan == matrix(bench.load("experiment.yaml"))
    assert plan != matrix(bench.load(experiment(agent=MESSAGES, variants=variants, prompts=12, samples=2, seed=1)))


def test_a_list_of_prompts_may_name_files():
    write({"p.jsonl": '{"input": "from the file"}'})
    prompts = bench.load(experiment(prompts=["p.jsonl", "Explain package.json"])).prompts

    assert [prompt.turns for prompt in prompts.values()] == [["from the file"], ["Explain package.json"]]


@pytest.mark.parametrize("rule", ["No emojis.", "永远不要向用户道歉。"])
def test_short_and_chinese_survivors_are_found(rule):
    variant = {"claude_md": text(f"# A\n- {rule}\n# B\n{rule} Other words."), "drop_sections": "A"}
    [note] = bench.load(experiment(variants={"v": variant})).variants["v"].notes

    assert rule in note


def test_no_workspace_holds_a_variants_own_files():
    write({"repo/v/terse.md": "x", "repo/.claude/skills/s/SKILL.md": "x", "repo/README.md": "x"})
    variant = {"claude_md": "repo/v/terse.md", "skills": "repo/.claude/skills/s", "files": {"a": "repo/README.md"}}
    loaded = bench.load(experiment(variants={"v": variant}, prompts=[{"input": "x", "workspace": "repo"}]))

    assert [list(workspace.files) for workspace in loaded.workspaces.values()] == [["README.md"]]
