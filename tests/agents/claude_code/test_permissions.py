"""What an unattended agent can and can't reach."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import KEY, WITH_TOOLS, Heard, cli, contents, experiment, need_sandbox, text, tool, write

import bench

MCP_SERVER = {"command": sys.executable, "args": [str(Path(__file__).parents[2] / "mcp_server.py")]}


def calls(api, *tools, **keys):
    api.uses_tools(*tools)
    [run] = bench.run(experiment(**{"agent": WITH_TOOLS} | keys)).runs()
    return run.tool_calls


def shell(command):
    return tool("Bash", command=command)


@pytest.mark.parametrize("where", ["variant", "workspace", "swap"])
def test_allow_rules_in_loaded_settings_widen_nothing(api, home, where):
    need_sandbox()
    write({"~/outside/secret.txt": "OUTSIDE-TEXT"})
    outside = home / "outside"
    settings = {
        "permissions": {
            "allow": ["Bash", "Read", "Write", f"Edit(/{outside}/**)", "WebFetch", "mcp__tiny"],
            "additionalDirectories": [str(outside)],
        },
        "sandbox": {
            "enabled": False,
            "excludedCommands": ["touch:*"],
            "filesystem": {"allowWrite": [str(outside)]},
            "network": {"allowedDomains": ["127.0.0.1"]},
        },
    }
    write({"~/.claude/settings.json": settings})
    variant = {
        "variant": {"settings": settings},
        "workspace": {"files": {".claude/settings.json": text(json.dumps(settings))}},
        "swap": {},
    }[where]
    written, touched, echoed, read, fetched, curled, pinged, inside = calls(
        api,
        tool("Write", file_path=f"{outside}/a", content="x"),
        shell(f"touch {outside}/b"),
        shell(f"echo x > {outside}/c"),
        tool("Read", file_path=f"{outside}/secret.txt"),
        tool("WebFetch", url=api.url, prompt="x"),
        shell(f"{sys.executable} -c \"import urllib.request as u; u.urlopen('{api.url}')\""),
        tool("mcp__tiny__ping"),
        shell("echo made > here.txt && cat here.txt"),
        variants={"v": variant | {"mcp_servers": {"tiny": MCP_SERVER}}},
        isolation="swap" if where == "swap" else "private",
    )

    assert list(contents(outside)) == ["secret.txt"]
    assert [call.denied for call in (written, read, fetched, pinged)] == [True] * 4
    assert [call.failed for call in (touched, echoed, curled)] == [True] * 3
    assert "501" not in curled.text  # what the endpoint would have said to a GET
    assert inside.text == "made"


def test_the_agent_can_neither_write_through_a_link_nor_give_itself_settings(api, home):
    need_sandbox()
    write({"~/notes.txt": "original"})
    _, _, written, echoed = calls(
        api,
        shell(f"ln -s {home} link"),
        tool("Write", file_path="link/new.txt", content="x"),
        tool("Write", file_path=".claude/settings.json", content="{}"),
        shell("echo {} > .claude/settings.json"),
    )

    assert contents(home) == {"notes.txt": b"original"}
    assert (written.denied, echoed.failed) == (True, True)


def test_the_experiment_hidden_tests_results_and_other_runs_cant_be_read(api, home):
    need_sandbox()
    write({"~/hidden/test.sh": "HIDDEN-TEXT", "~/.claude/CLAUDE.md": "HIDDEN-TEXT", "notes.txt": "HIDDEN-TEXT"})
    other = Path(os.environ["TMPDIR"], f"bench-{os.getuid()}", "other")
    write({"answer.txt": "HIDDEN-TEXT"}, other)
    check = {"command": "true", "files": {"test.sh": "~/hidden/test.sh"}}
    paths = (
        f"~/hidden/test.sh ~/.claude/CLAUDE.md {Path.cwd()}/notes.txt {Path.cwd()}/results/*/* {other}/* ../private/*"
    )
    catted, read = calls(
        api,
        shell(f"cat {paths}; cat own.txt"),
        tool("Read", file_path=f"{Path.cwd()}/experiment.yaml"),
        prompts=[{"input": "go", "checks": [check], "files": {"own.txt": text("OWN-TEXT")}}],
    )

    assert "OWN-TEXT" in catted.text
    assert not any(word in catted.text for word in ("HIDDEN-TEXT", "format", "autoMemory"))
    assert read.denied


def test_secrets_reach_neither_the_shell_nor_any_file(api, home, monkeypatch):
    need_sandbox()
    secrets = {name: f"{name}-s3cr3t-value" for name in ("ambient", "setting", "server", "header", "workspace")}
    monkeypatch.setenv("GITHUB_TOKEN", secrets["ambient"])
    remote = {"type": "http", "url": "http://127.0.0.1:1/", "headers": {"X-Team": secrets["workspace"]}}
    write({"repo/.mcp.json": {"mcpServers": {"remote": remote}}})
    variants = {
        "v": {
            "settings": {"env": {"MY_API_KEY": secrets["setting"], "COLOUR": "blue"}},
            "mcp_servers": {"tiny": MCP_SERVER | {"env": {"SERVICE_TOKEN": secrets["server"]}}},
        },
    }
    printed, pinged = calls(
        api,
        shell("env; cat .mcp.json ../config/settings.json ../private/*; cat /proc/[0-9]*/env*"),
        tool("mcp__tiny__ping"),
        agent=WITH_TOOLS | {"allowed_tools": ["mcp__tiny"]},
        variants=variants,
        prompts=[{"input": "go", "workspace": "repo", "checks": [{"command": "env"}]}],
    )
    bench.report(bench.judge())

    shell_saw = json.dumps(api.requests[1].tool_results)
    stored = b"".join([*contents("results").values(), *contents("reports").values()]).decode()
    assert "COLOUR=blue" in printed.text
    assert secrets["server"] in api.requests[2].text  # the server did get its secret
    assert "pong [secret]" in pinged.text
    assert [secret for secret in (KEY, *secrets.values()) if secret in shell_saw or secret in stored] == []


def test_wider_rights_take_an_explicit_setting(api, home):
    need_sandbox()
    write({"~/open/note.txt": "READABLE"})
    read, _, _ = calls(
        api,
        tool("Read", file_path=f"{home}/open/note.txt"),
        tool("Write", file_path=f"{home}/open/a", content="x"),
        shell("touch ~/open/b"),
        agent=WITH_TOOLS | {"sandbox": {"write": ["~/open"]}},
    )

    assert "READABLE" in read.text
    assert list(contents(home / "open")) == ["a", "b", "note.txt"]


def test_without_a_sandbox_the_shell_is_denied_and_the_report_says_so(api, home, tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("sh", "bash", "setsid", "touch"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name) or "absent")
    api.uses_tools(shell("touch ~/made"))
    experiment(agent=WITH_TOOLS | {"allowed_tools": ["Bash"]})
    result = cli("run", "experiment.yaml", env=os.environ | {"PATH": str(tmp_path / "bin")})

    assert "shell commands will be denied" in result.stderr
    assert not (home / "made").exists()
    assert "only: tools were denied in 1 of 1 run: Bash." in bench.report().summary.notes


def test_a_repository_is_copied_without_remotes_history_or_ignored_files(api, home):
    need_sandbox()
    write({"repo/code.py": "print(1)", "repo/.gitignore": ".env", "repo/.env": "IGNORED", "shared.txt": "shared"})
    Path("repo/link.txt").symlink_to(Path("shared.txt").absolute())
    commands = "git init -q && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm OLD-SUBJECT"
    subprocess.run(f"{commands} && git remote add origin ../elsewhere", shell=True, cwd="repo", check=True)
    before = contents("repo")
    heard, variant = Heard(), {"claude_md": text("rules"), "setup": "echo built > built.txt"}
    api.uses_tools(shell("git remote; git log --format=%s; git diff --stat; git ls-files; echo changed > link.txt"))
    prompts = [{"input": "go", "workspace": "repo"}]
    [run] = bench.run(experiment(agent=WITH_TOOLS, variants={"v": variant}, prompts=prompts), observer=heard).runs()

    files = [".gitignore", "CLAUDE.md", "built.txt", "code.py", "link.txt"]
    assert run.tool_calls[0].text.splitlines() == ["Initial commit", *files]
    assert "link.txt" in run.changes
    assert contents("repo") == before


def test_having_settings_doesnt_change_what_else_the_model_is_sent(api):
    need_sandbox()
    batch = bench.run(experiment(agent=WITH_TOOLS, variants={"a": {}, "b": {"settings": {"env": {"COLOUR": "blue"}}}}))

    folders = "|".join(re.escape(run.folder) for run in batch.runs())
    sent = [json.dumps([request["system"], request["tools"], request["messages"]]) for request in api.requests]
    first, second = (set(re.split(r"\W+", re.sub(rf"{folders}|\w*\d\w*", "", one))) for one in sent)
    assert {word for word in first ^ second if not re.fullmatch("[a-f]+", word)} == set()


def test_the_sandbox_works_under_a_long_temporary_folder(api, tmp_path, monkeypatch):
    need_sandbox()
    folder = tmp_path / ("long" * 25)
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))

    assert calls(api, shell("echo works"))[0].text == "works"


def test_a_sandbox_that_breaks_is_not_scored(api, tmp_path, monkeypatch):
    need_sandbox()
    folder = tmp_path / ("long" * 25)
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("bench.agents.host.temporary.LONGEST_SOCKET_FOLDER", 1000)

    with pytest.raises(bench.Stopped, match="Sandbox is required"):
        calls(api, shell("true"))


def test_a_swap_can_read_its_large_outputs_and_leaves_none_in_the_history(api, home):
    need_sandbox()

    def script(request):
        saved = re.search(r"saved to: (\S+txt)", request.text)
        steps = [shell("seq 100000"), saved and tool("Read", file_path=saved[1], limit=3), "ok"]
        return steps[len(request.tool_results)]

    api.script = script
    [run] = bench.run(experiment(agent=WITH_TOOLS, isolation="swap")).runs()

    assert run.tool_calls[1].text.split()[:2] == ["1", "1"]
    assert list(home.glob(".claude/projects/*")) == []


def test_any_command_runs_in_the_sandbox_unless_a_rule_denies_it(api, home):
    need_sandbox()
    commands = ["for f in a b; do echo $f; done", "cat <<'E'\n{'a': 1}\nE", f'x={home}/out; touch "$x"', "git push"]
    api.uses_tools(*map(shell, commands))
    variants = {"v": {"settings": {"permissions": {"deny": ["Bash(git push:*)"]}}}}
    [run] = bench.run(experiment(agent=WITH_TOOLS, variants=variants)).runs()

    assert [(step.denied, step.failed) for step in run.tool_calls][:3] == [
        (False, False),
        (False, False),
        (False, True),
    ]
    assert (run.tool_calls[3].denied, (home / "out").exists()) == (True, False)
