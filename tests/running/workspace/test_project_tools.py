"""A project's own tools, for the agent's shell and for checks."""

import json
import os
import sys
from pathlib import Path

import pytest
from support import WITH_TOOLS, Heard, commit, contents, experiment, need_sandbox, text, tool, write

import bench


def shell(command, **more):
    return tool("Bash", command=command, **more)


def seen_by_both(api, command, **keys):
    """What a command prints for the agent, and as a check."""
    need_sandbox()
    api.uses_tools(shell(command))
    prompt = {"input": "go", "checks": {"command": command}} | keys.pop("prompt", {})
    batch = bench.run(experiment(agent=WITH_TOOLS, prompts=[prompt], **keys))
    [run], [check] = batch.runs(), batch.check_results
    return run.tool_calls[0].text, check.output


def program(path, script):
    write({str(path): f"#!/bin/sh\n{script}"})
    Path(path).chmod(0o755)


def test_the_home_and_tmp_are_private_and_writable(api, home):
    name = f"{home.parent.name}-{os.getpid()}"
    write({"~/.cache/old": "x"})
    command = f"mkdir -p ~/.cache && echo a > ~/.cache/new && echo b > /tmp/{name} && echo c > $TMPDIR/c"
    command += f" && ls ~/.cache && cat /tmp/{name} $TMPDIR/c"

    assert seen_by_both(api, command) == ("new\nb\nc",) * 2
    assert (contents(home), Path("/tmp", name).exists()) == ({".cache/old": b"x"}, False)


def test_tmp_lasts_from_one_tool_call_to_the_next(api):
    need_sandbox()
    api.uses_tools(
        shell("mkdir /tmp/folder-x; echo 1 > /tmp/folder-x/a; echo 2 > /tmp/gone-x; echo 3 > /tmp/new-x; exit 7"),
        tool("Write", file_path="/tmp/written-x", content="4\n"),
        shell("echo 5 >> /tmp/folder-x/a; rm /tmp/gone-x; sed -i s/3/6/ /tmp/new-x"),
        shell("cat /tmp/folder-x/a /tmp/new-x /tmp/written-x; test ! -e /tmp/gone-x"),
        tool("Read", file_path="/tmp/new-x"),
    )
    [run] = bench.run(experiment(agent=WITH_TOOLS)).runs()

    first, *_, last, read = run.tool_calls
    assert (first.text, last.text, last.failed, read.text.split()[:2]) == (
        "Exit code 7",
        "1\n5\n6\n4",
        False,
        ["1", "6"],
    )


def test_what_setup_downloads_stays_and_the_users_registry_settings_dont(api, home, monkeypatch):
    write({"~/.npmrc": "//example.com/:_authToken=in-a-file\nignore-scripts=true\n", "~/data/rows": "rows\n"})
    write(
        {"~/.cargo/config.toml": '[source.mirror]\nregistry = "sparse+https://example.com/"\n[registry]\ntoken = "t"'}
    )
    monkeypatch.setenv("NPM_TOKEN", "in-a-variable")
    monkeypatch.setenv("PIP_INDEX_URL", "https://example.com/simple")
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    before = contents(home)
    setup = 'grep -q in-a-file ~/.npmrc && test "$NPM_TOKEN" -a "$PIP_INDEX_URL" -a -z "$ANTHROPIC_API_KEY"'
    setup += (
        " && c=${XDG_CACHE_HOME:-~/.cache} && mkdir $c && cp ~/data/rows $c && echo ~ > $c/where && echo x >> ~/.npmrc"
    )
    look = "cat ~/.cache/rows ~/.npmrc ~/.cargo/config.toml; echo ~ | cmp - ~/.cache/where"
    look += '; echo "[$NPM_TOKEN$PIP_INDEX_URL]"'

    expected = 'rows\nignore-scripts=true\n[source."mirror"]\nregistry = "sparse+https://example.com/"\n[]'
    assert seen_by_both(api, look, setup=setup) == (expected,) * 2
    assert contents(home) == before


def test_setup_and_env_add_up_from_the_experiment_to_the_variant(api, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "passed-on-value")
    prompt = {"setup": "echo prompt >> order", "env": {"B": "prompt", "C": "prompt"}}
    variants = {"v": {"setup": "echo variant >> order", "env": {"C": "it's $variant"}}}
    env = {"A": 1, "B": "top", "SHOP_TOKEN": "${SHOP_TOKEN}"}
    seen = seen_by_both(
        api,
        'cat order; echo "$A $B $C ${#SHOP_TOKEN}"',
        setup="echo $B > order",
        env=env,
        prompt=prompt,
        variants=variants,
    )

    assert seen == ("top\nprompt\nvariant\n1 prompt it's $variant 15",) * 2
    assert b"passed-on-value" not in b"".join(contents("results").values())


def test_a_variable_that_isnt_set_is_refused_before_a_batch_is_made(api):
    with pytest.raises(bench.InputError, match="needs the variable NOT_SET"):
        bench.run(experiment(env=["NOT_SET"]))

    assert not Path("results").exists()


def test_the_workspaces_programs_lead_and_no_other_virtual_environment_is_there(api, home, monkeypatch):
    commit({".gitignore": ".venv\nnode_modules\n"}, "2026-01-01")
    program("shop/.venv/bin/original", "echo original")
    program(home / ".pyenv/shims/tool", 'exec "$HOME/.pyenv/versions/1/tool"')
    program(home / ".pyenv/versions/1/tool", "echo toolchain")
    folders = [Path(sys.executable).parent, Path("shop/.venv/bin").absolute(), home / ".pyenv/shims"]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    setup = "mkdir -p .venv/bin node_modules/.bin && echo 'echo venv' > .venv/bin/python"
    setup += " && echo 'echo node' > node_modules/.bin/ls"
    look = (
        "python; command ls; tool; python3 -c 'import sys; print(sys.prefix == sys.base_prefix)'; command -v original"
    )

    seen = seen_by_both(
        api, f"{look} || true", workspace="shop", setup=f"{setup} && chmod +x .venv/bin/* node_modules/.bin/*"
    )
    assert seen == ("venv\nnode\ntoolchain\nTrue",) * 2


def test_the_projects_env_settings_reach_the_checks_of_every_variant(api):
    write({"shop/.claude/settings.json": {"env": {"MODE": "dev", "LEVEL": 2}}})
    variants = {"own": {}, "none": {"project_config": False}}
    prompts = [{"input": "go", "checks": {"command": 'test "$MODE $LEVEL" = "dev 2"'}}]
    batch = bench.run(experiment(variants=variants, workspace="shop", prompts=prompts))

    assert [check.passed for check in batch.check_results] == [True, True]


def test_a_withheld_variable_is_named_when_a_command_needs_it(api, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "not-for-the-agent")
    monkeypatch.setenv("OTHER_PASSWORD", "nobody-needs-this")
    seen_by_both(api, "python3 app.py", prompt={"files": {"app.py": text("import os; os.environ['SHOP_PASSWORD']")}})

    fix = "may need SHOP_PASSWORD, which bench withholds. To pass that on, add `env: [SHOP_PASSWORD]`."
    assert [note for note in bench.report().summary.notes if "withholds" in note] == [
        f"only, in 1 run: {who} {fix}" for who in ("a command of the agent's", "a check that failed")
    ]


def test_variants_that_differ_in_configuration_share_one_setup_and_unrun_prompts_get_none(api, home):
    need_sandbox()
    commit({"CLAUDE.md": "# A\nOWN\n# B\nb", ".gitignore": "where\n", "app.py": ""}, "2026-01-01")
    setup = f"echo x >> {home}/setups; pwd > where; mkdir -p lib; echo GENERATED > lib/AGENTS.md"
    variants = {
        "own": {"project_config": True},
        "none": {"project_config": False},
        "less": {"extends": "own", "drop_sections": "A"},
        "other": {"claude_md": text("new"), "files": {".claude/rules/r.md": text("r")}},
    }
    prompts = [{"id": name, "input": "go", "setup": f": {name}"} for name in ("now", "later")]
    look = (
        "pwd | cmp - where; git status -s; git ls-files; git cat-file --batch-all-objects --batch | grep -ac OWN; true"
    )
    api.uses_tools(shell(look))
    file = experiment(agent=WITH_TOOLS, variants=variants, workspace="shop", setup=setup, prompts=prompts)
    batch = bench.run(file, options=bench.Options(where={"id": "now"}))

    assert (home / "setups").read_text() == "x\n"
    assert {run.variant: " ".join(run.tool_calls[0].text.split()) for run in batch.runs()} == {
        "own": ".gitignore CLAUDE.md app.py lib/AGENTS.md 1",
        "none": ".gitignore app.py 0",
        "less": ".gitignore CLAUDE.md app.py lib/AGENTS.md 0",
        "other": ".claude/rules/r.md .gitignore CLAUDE.md app.py lib/AGENTS.md 0",
    }


def test_setup_doesnt_get_the_key_of_an_openai_judge(api, home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-the-judge-0123456789")
    setup = f'echo "[$OPENAI_API_KEY]" > {home}/seen'
    bench.run(experiment(setup=setup, judge={"kind": "openai", "model": "gpt-5"}))

    assert (home / "seen").read_text() == "[]\n"


def test_a_variants_own_setup_prepares_only_the_prompts_about_to_run(api, home):
    prompts = [{"id": name, "input": "go", "files": {"name": text(name)}} for name in ("now", "later")]
    variants = {"plain": {}, "built": {"setup": f"cat name >> {home}/setups; touch built"}}
    bench.run(experiment(variants=variants, prompts=prompts), options=bench.Options(where={"id": "now"}))

    assert (home / "setups").read_text() == "now"


EDIT = "echo new > app.py && rm old.py && git add -A && git commit -qm fixed"


UNCONFINED = WITH_TOOLS | {"sandbox": False, "allowed_tools": ["Bash"]}  # Claude Code's sandbox refuses `git worktree`


@pytest.mark.parametrize(
    ("agent", "calls"),
    [
        (WITH_TOOLS, [tool("EnterWorktree"), shell(EDIT)]),
        (UNCONFINED, [shell(f"echo .trees > .gitignore && git worktree add -q .trees/w && cd .trees/w && {EDIT}")]),
        (
            UNCONFINED,
            [shell(f"git worktree add w && cd w && {EDIT} && touch stray.py && cd .. && sleep 0.1; git merge w")],
        ),
    ],
    ids=["entered", "by hand", "merged"],
)
def test_work_in_a_worktree_is_scored(api, agent, calls):
    need_sandbox()
    commit({"app.py": "old\n", "old.py": "x\n", "kept.py": ""}, "2026-01-01")
    api.uses_tools(*calls)
    check = (
        "grep new app.py && test -e kept.py -a ! -e old.py && git log -1 --format=%s | grep fixed && git diff --quiet"
    )
    batch = bench.run(
        experiment(agent=agent, workspace="shop", prompts=[{"input": "go", "checks": {"command": check}}])
    )

    [run], [result] = batch.runs(), batch.check_results
    edited = {line.split()[-1] for line in run.diff.text.splitlines() if line.startswith("diff")} - {"b/.gitignore"}
    assert (result.passed, sorted(Path(name).name for name in edited)) == (True, ["app.py", "old.py"])


def test_a_background_command_is_waited_for_and_the_model_hears_of_its_end(api):
    need_sandbox()

    def script(request):
        if "task-notification" in json.dumps(request["messages"][-2:]):
            return "It has ended."
        return "Started." if request.tool_results else shell("sleep 1; touch built", run_in_background=True)

    api.script = script
    batch = bench.run(experiment(agent=WITH_TOOLS, prompts=[{"input": "go", "checks": {"file_exists": "built"}}]))

    [run], [result] = batch.runs(), batch.check_results
    assert (run.turns[0].texts, run.ending, result.passed) == (["Started.", "It has ended."], "completed", True)


def test_a_server_lasts_through_later_turns_and_then_until_the_time_cap(api, monkeypatch):
    need_sandbox()
    monkeypatch.setattr("bench.agents.claude_code.agent.WIND_DOWN_SECONDS", 0.3)
    api.uses_tools(shell("while :; do sleep 0.1; done", run_in_background=True))
    file = experiment(agent=WITH_TOOLS, limits={"minutes": 0.04}, prompts=[{"input": ["one", "two"]}])
    [run] = bench.run(file, observer=Heard()).runs()

    assert [turn.ending for turn in run.turns] == ["completed", "time_cap"]
    assert run.cost_usd > 0
