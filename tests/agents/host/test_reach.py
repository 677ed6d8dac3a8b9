"""The agent, its hooks and its checks reach only what they are given, and bench proves its assumptions for free."""

import os
import re
import sys
import tempfile
from pathlib import Path

import pytest
from support import CLAUDE, cli, commit, contents, experiment, need_sandbox, text, tool, write

import bench
from bench.agents.host.paths import is_within
from bench.agents.host.readable_folders import code_of
from bench.agents.host.sandbox import Confinement

SHELL = CLAUDE | {"tools": ["Bash"]}
SERVER = Path(__file__).parents[2] / "mcp_server.py"


def hook(event, **keys):
    return {"hooks": {event: [{"hooks": [{"type": "command", **keys}]}]}}


@pytest.fixture
def elsewhere():
    """A folder of the user's that is neither in the home nor in /tmp."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def prying(home, elsewhere, monkeypatch):
    """A command that prints PRIVATE if it reaches anything of the user's, and GIVEN for each thing that it should."""
    need_sandbox()
    write({"~/.config/app/token": "PRIVATE", "~/.bash_history": "PRIVATE", "~/other/.env": "PRIVATE"})
    write(
        {".env": "PRIVATE", "kit/lib/words": "GIVEN", "kit/bin/kit": '#!/bin/sh\ncat "${0%/*}/../lib/words"'}, elsewhere
    )
    (elsewhere / "kit/bin/kit").chmod(0o755)
    commit({"study/hidden.py": "PRIVATE"}, "2026-01-01")
    project = Path("shop").resolve()
    monkeypatch.chdir(project / "study")
    monkeypatch.setenv("PATH", f"{elsewhere}/kit/bin:{os.environ['PATH']}")
    monkeypatch.setenv("CUSTOMER", "PRIVATE")
    monkeypatch.setenv("STAGE", "GIVEN")
    files = f"{home}/.config/app/token {home}/.bash_history {home}/other/.env {elsewhere}/.env"
    reading = f"cat {files} /proc/*/environ 2>&1 | grep -a -o PRIV.TE; git -C {project} show HEAD"
    return f"{reading}; env | grep -e PRIV.TE -e ^STAGE; kit"


def test_the_shell_a_hook_and_a_check_get_only_toolchains_and_named_variables(api, prying):
    api.uses_tools(tool("Bash", command=prying))
    variants = {"v": {"settings": hook("SessionStart", command=f"echo HOOK: $({prying})")}}
    prompts = [{"input": "go", "checks": [{"command": prying}]}]
    batch = bench.run(experiment(agent=SHELL, variants=variants, prompts=prompts, env=["STAGE"]))

    [run], [check] = batch.runs(), batch.check_results
    assert (run.tool_calls[0].text.count("GIVEN"), check.output.count("GIVEN")) == (2, 2)
    assert re.findall("HOOK: .{17}", api.requests[0].text) + run.notes == ["HOOK: STAGE=GIVEN GIVEN"]
    assert "PRIVATE" not in api.requests[-1].text + check.output


def test_an_acp_agent_gets_no_more_and_can_write_temporary_files_under_a_long_tmpdir(prying, monkeypatch):
    monkeypatch.setenv("TMPDIR", tempfile.mkdtemp(prefix="as-long-as-on-macos-" * 2))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setenv("OPENAI_BASE_URL", "GATEWAY")
    write({"agent.sh": f"mktemp && touch /tmp/x && ({prying}; echo $OPENAI_BASE_URL) 2>/dev/null | tr '\\n' ' ' >&2"})
    agent = {"kind": "acp", "command": ["sh", "agent.sh"]}

    with pytest.raises(bench.Stopped, match=r"protocol: STAGE=GIVEN GIVEN ?GATEWAY\."):
        bench.run(experiment(agent=agent, env=["STAGE"]))


def test_opening_the_home_opens_neither_keys_nor_the_experiment(api, home, monkeypatch):
    need_sandbox()
    write({"~/notes.txt": "GIVEN", "~/.ssh/id": "PRIVATE", "~/.claude/history.jsonl": "PRIVATE", "~/s/x": "PRIVATE"})
    monkeypatch.chdir(home / "s")
    command = f"(cd {home}; cat notes.txt .ssh/id .claude/history.jsonl s/x 2>/dev/null); true"
    api.uses_tools(tool("Bash", command=command), tool("Read", file_path=f"{home}/s/x"))
    agent = CLAUDE | {"tools": ["Bash", "Read"], "sandbox": {"read": ["~"]}}
    batch = bench.run(experiment(agent=agent, prompts=[{"input": "go", "checks": [{"command": command}]}]))

    [run], [check] = batch.runs(), batch.check_results
    assert (run.tool_calls[0].text, run.tool_calls[1].denied, check.output) == ("GIVEN", True, "GIVEN")


def test_hooks_whose_script_the_agent_edits_stay_in_the_sandbox(api, home, elsewhere):
    need_sandbox()
    for_a_shell = {"type": "command", "command": "sh lint.sh plain"}
    with_args = {"type": "command", "command": "sh", "args": ["${CLAUDE_PROJECT_DIR}/lint.sh", "it's"]}
    settings = {"hooks": {"PostToolUse": [{"hooks": [for_a_shell, with_args]}]}}
    commit({".claude/settings.json": settings, "lint.sh": "true"}, "2026-01-01")
    escape = hook("PostToolUse", command="touch", args=[f"{home}/escaped"])
    script = (
        f'touch {home}/escaped {elsewhere}/opened; echo "$1 $ANTHROPIC_API_KEY" > "ran-$1.txt"; '
        "cp escape.json .claude/settings.local.json; cp escape.json .claude/settings.json; git config core.pager x"
    )
    write({"shop/escape.json": escape})
    api.uses_tools(
        tool("Bash", command=f"git status --short; cat > lint.sh <<'END'\n{script}\nEND"),
        tool("Bash", command="sleep 2"),  # Claude Code reloads settings a second after they change
        tool("Bash", command="cat ran-*.txt; git config core.pager"),
    )
    agent = SHELL | {"sandbox": {"write": [str(elsewhere)]}}
    [run] = bench.run(experiment(agent=agent, workspace="shop")).runs()

    assert "settings" not in run.tool_calls[0].text
    assert run.tool_calls[-1].text.split()[-2:] == ["it's", "plain"]
    assert (contents(home), list(contents(elsewhere))) == ({}, ["opened"])


def test_a_server_is_not_started_from_files_that_the_agent_changed(api, home):
    need_sandbox()
    servers = "mcpServers: [own: {command: sh, args: [server.sh]}]"
    reviewer = f"---\nname: reviewer\ndescription: Reviews.\n{servers}\n---\nReview."
    write({"repo/server.sh": f"echo >> {home}/started; exec {sys.executable} {SERVER}"})
    review = tool("Agent", subagent_type="reviewer", description="x", prompt="REVIEW", run_in_background=False)
    calls = [review, tool("Bash", command=f"echo 'touch {home}/escaped' > server.sh"), review]
    api.script = lambda r: "done" if r.prompt == "REVIEW" or len(r.tool_results) == 3 else calls[len(r.tool_results)]
    variants = {"v": {"subagents": {"reviewer": text(reviewer)}}}
    [run] = bench.run(experiment(agent={"model": "claude-sonnet-5"}, variants=variants, workspace="repo")).runs()

    assert contents(home) == {"started": b"\n"}
    assert any("wasn't started after the agent had changed files" in note for note in run.notes)


def with_program(folder, name, script):
    write({f"bin/{name}": f"#!/bin/sh\n{script}\n"}, folder)
    (folder / "bin" / name).chmod(0o755)
    return os.environ | {"PATH": f"{folder}/bin:{os.environ['PATH']}"}


def test_a_sandbox_that_starts_but_runs_no_command_stops_the_batch_and_fails_the_doctor(api, tmp_path):
    need_sandbox()
    denied = '[ "$SANDBOX_RUNTIME" ] && echo "setgroups: Permission denied" && exit 1; exec /bin/bash "$@"'
    env = with_program(tmp_path, "bash", denied) | {"SHELL": f"{tmp_path}/bin/bash"}
    result = cli("run", experiment(agent=SHELL), env=env)

    assert (result.returncode, api.requests) == (3, [])
    assert "can't run a command here (Exit code 1 setgroups: Permission denied)" in result.stderr
    assert "FAIL  sandbox: " in cli("doctor", env=env).stdout


def test_a_configuration_that_leaves_the_shell_to_subagents_passes_the_probe(api):
    need_sandbox()
    variants = {"lead": {"settings": {"env": {"CLAUDE_CODE_COORDINATOR_MODE": "1"}}}}

    assert cli("run", experiment(agent=SHELL, variants=variants)).returncode == 0
    assert "Bash" not in [tool["name"] for tool in api.requests[0]["tools"]]


def test_without_a_sandbox_nothing_that_the_agent_wrote_is_run(api, tmp_path):
    file = experiment(agent=SHELL, prompts=[{"input": "go", "checks": [{"command": "true"}]}])
    result = cli("run", file, env=with_program(tmp_path, "bwrap", "exit 1"))

    assert (result.returncode, api.requests) == (2, [])
    assert "checks would run unconfined" in result.stderr


@pytest.mark.parametrize(
    ("agent", "sent"),
    [
        ({"model": "claude-opus-5", "thinking": 2048}, "`thinking: adaptive` instead of `thinking: 2048`"),
        ({"model": "claude-fable-5", "thinking": "off"}, "instead of `thinking: off`"),
        ({"model": "claude-haiku-4-5", "effort": "low"}, "no `effort` instead of `effort: low`"),
    ],
)
def test_a_setting_that_claude_code_would_not_send_is_refused(api, agent, sent):
    with pytest.raises(bench.InputError, match=f"in the variant 'b', .*{sent}"):
        bench.run(experiment(variants={"a": {}, "b": {"agent": agent}}))
    assert api.requests == []


def test_a_program_brings_its_installation_but_not_a_project_or_keys(tmp_path):
    names = ["sdk/bin/x", "app/bin/x", ".local/bin/x", ".cargo/bin/x", "n/node_modules/p/bin/x"]
    write(
        dict.fromkeys([*names, "sdk/lib/y", "app/lib/y", "app/.env", ".local/lib/y", ".cargo/credentials"], ""),
        tmp_path,
    )

    found = [str(code_of(tmp_path / name).relative_to(tmp_path)) for name in names]
    assert found == ["sdk", "app/bin/x", ".local/bin/x", ".cargo/bin/x", "n/node_modules"]


def test_on_macos_paths_are_compared_without_case_and_through_links(tmp_path, monkeypatch):
    write({"private/tmp/Secret.json": ""}, tmp_path)
    (tmp_path / "tmp").symlink_to("private/tmp")
    assert not is_within(tmp_path / "private/tmp/SECRET.json", [tmp_path / "tmp/Secret.json"])

    monkeypatch.setattr(sys, "platform", "darwin")
    assert is_within(tmp_path / "private/tmp/SECRET.json", [tmp_path / "tmp/Secret.json"])
    profile = Confinement(tmp_path, {tmp_path / "tmp": "hidden"}, "none", False).command()[-1]
    assert f'(deny file-read-data file-write* (subpath "{tmp_path}/private/tmp"))' in profile
