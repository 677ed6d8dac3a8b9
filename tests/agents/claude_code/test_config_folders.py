"""`from: FOLDER` against the bare Claude Code, which decides what a config folder means."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import bare
import pytest
from support import CLAUDE, WITH_TOOLS, Heard, contents, experiment, need_sandbox, text, tool, write

import bench

LIVE = {"live": {"from": "~/.claude"}}


def skill(description, more="", body="Do it."):
    return f"---\ndescription: {description}\n{more}---\n{body}"


def hooks(event, *commands):
    listed = [one if isinstance(one, dict) else {"command": one} for one in commands]
    return {"hooks": {event: [{"hooks": [{"type": "command"} | one for one in listed]}]}}


def link(links, home):
    for name, target in links.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(target)


def odd_front_matter(home):
    files = {
        "CLAUDE.md": "\ufeffMARK one\r\n@style.mdc @notes.txt @logo.svg @absent.md `@code.md`\r\n<!-- unseen -->\r\n",
        "style.mdc": "tabs",
        "notes.txt": "notes @~/.claude/docs/deep.md",
        "logo.svg": b"\xff\xd8",
        "docs/deep.md": "deep",
        "rules/scoped.md": '---\ndescription: API: style\npaths:\n  - "src/**"\n---\nscoped',
        "rules/everywhere.md": '---\npaths: "**"\n---\neverywhere',
        "agents/quoted.md": '---\nname: "helper"\ndescription: Use when: stuck\n---\nHelp.',
        "agents/broken.md": '---\nname: broken\ndescription: Examples:\n\n<example>\nuser: "Go"\n</example>\n---\nx',
        "skills/folder/SKILL.md": skill("renamed", "name: other\n"),
        "skills/manual/SKILL.md": skill("manual", "disable-model-invocation: true\n"),
        "skills/kit/.claude-plugin/plugin.json": {"name": "kit"},
        "skills/kit/skills/inner/SKILL.md": skill("of a plugin among the skills"),
        "commands/git/tidy.md": "Tidy up.",
    }
    write(files, home / ".claude")


def dotfiles(home):
    write({"CLAUDE.md": "MARK @near.md", "near.md": "near", "one.md": skill("twin"), "rules/a.md": "a"}, home / "dots")
    write({"shared/SKILL.md": skill("shared")}, home / ".agents/skills")
    links = {".claude/CLAUDE.md": "../dots/CLAUDE.md", ".claude/rules": "../dots/rules", "dots/rules/b.md": "a.md"}
    links |= {f".claude/skills/{name}/SKILL.md": home / "dots/one.md" for name in ("left", "right")}
    link(links | {".claude/skills/shared": "../../.agents/skills/shared", ".claude/skills/lost": "nowhere"}, home)


def settings(home):
    own = {
        "permissions": {"defaultMode": "auto", "allow": ["mcp__plugin_notes_*"], "deny": ["WebSearch"]},
        "claudeMdExcludes": [f"{home}/.claude/rules/old/**", "**/.claude/rules/older.md"],
        "outputStyle": "Pirate",
        "effortLevel": "low",
    }
    files = {
        "settings.json": json.dumps(own | hooks("SessionStart", "sh $HOME/.claude/bin/start.sh"))[:-1]
        + ', "a": 1, "a": 2}',
        "bin/start.sh": 'cat "$(dirname "$0")/../lib/words.txt"',
        "lib/words.txt": "MARK from a hook",
        "output-styles/pirate.md": "---\nname: Pirate\n---\nArr.",
        **{f"rules/{name}.md": name for name in ("kept", "old/gone", "older")},
    }
    write(files, home / ".claude")


def marketplace(home):
    entries = [
        {"name": "lsp", "source": "./lsp", "lspServers": {"t": {"command": "cat", "extensionToLanguage": {".t": "t"}}}},
        {"name": "picked", "source": "./", "skills": ["./skills/one"]},
    ]
    catalogue = {"name": "shop", "owner": {"name": "x"}, "plugins": [one | {"strict": False} for one in entries]}
    files = {"lsp/README.md": "x", "skills/one/SKILL.md": skill("MARK"), "skills/two/SKILL.md": skill("not picked")}
    write(files | {".claude-plugin/marketplace.json": catalogue}, home / "shop")
    for arguments in (["marketplace", "add", str(home / "shop")], ["install", "lsp"], ["install", "picked"]):
        bare.claude("plugin", *arguments, check=True)


def downloaded_marketplace(home):
    """As one from GitHub is left on the disk."""
    marketplace(home)
    location = shutil.move(home / "shop", home / ".claude/plugins/marketplaces/shop")
    source = {"source": "github", "repo": "example/shop"}
    record = {"source": source, "installLocation": str(location), "lastUpdated": "2026-01-01T00:00:00.000Z"}
    enabled = {"enabledPlugins": {"lsp@shop": True, "picked@shop": True}}
    write({"plugins/known_marketplaces.json": {"shop": record}, "settings.json": enabled}, home / ".claude")


@pytest.mark.parametrize("make", [odd_front_matter, dotfiles, settings, marketplace, downloaded_marketplace])
def test_the_first_request_is_that_of_the_bare_claude_code(api, home, make):
    make(home)
    batch = bench.run(experiment(agent=bare.UNSANDBOXED, variants=LIVE, prompts=["Name a fruit."]))
    workspace = tempfile.mkdtemp()
    bare.ask_bare("Name a fruit.", workspace, "auto" if make is settings else "acceptEdits")

    [run], [ours, theirs] = batch.runs(), api.requests
    assert "MARK" in theirs.text
    assert bare.comparable(ours, f"{run.folder}/workspace") == bare.comparable(theirs, workspace)


def test_what_claude_code_passes_over_is_said_once_with_the_users_own_path(api, home):
    odd_front_matter(home)
    own = {"permissions": {"allow": ["mcp__plugin_notes_*"], "defaultMode": "plan"}}
    write({"~/.claude/settings.json": own, "~/.claude.json": {"mcpServers": {"gone": {"command": "no-such-program"}}}})
    write({"CLAUDE.md": "@~/mine.md", ".claude/agents/x.md": "no front matter", ".claude/settings.json": "{"}, "shop")
    variants = LIVE | {"again": {"extends": "live", "agent": {"effort": "low"}}}
    heard = Heard()
    batch = bench.run(experiment(variants=variants, workspace="shop"), observer=heard)

    said, reported = "\n".join(heard.lines), "\n".join(bench.report(batch).summary.notes)
    named = ["~/.claude/style.mdc", "~/.claude/agents/broken.md", "~/.claude/absent.md", "shop/.claude/agents/x.md"]
    named += ["permissions.allow in ~/.claude/settings.json", "shop/.claude/settings.json", "'gone' in ~/.claude.json"]
    named += ["~/mine.md", "defaultMode: plan"]
    assert {name: (said.count(name), reported.count(name)) for name in named} == dict.fromkeys(named, (1, 1))
    assert [name for name in ("scoped.md", "quoted.md", "manual", "kit", "/bench-") if name in said] == []


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ({"subagents": ["~/.claude/agents/broken.md"]}, r"~/.claude/agents/broken.md didn't load"),
        ({"rules": {"a": text("a")}, "settings": {"claudeMdExcludes": ["**/a.md"]}}, r"rules.a: .*a.md didn't load"),
        ({"plugins": ["plug"]}, "plug didn't load"),
    ],
)
def test_what_the_experiment_names_and_cant_load_stops_it_before_any_call(api, home, variant, message):
    odd_front_matter(home)
    write({"plug/.claude-plugin/plugin.json": "{"})
    with pytest.raises(bench.Stopped, match=message):
        bench.run(experiment(variants={"first": {}, "v": variant}))

    assert api.requests == []


def test_a_named_folder_or_a_rule_for_some_paths_doesnt_stop_it(api, home):
    odd_front_matter(home)
    variant = {"subagents": ["~/.claude/agents"], "rules": ["~/.claude/rules/scoped.md"]}
    variant |= {"skills": {"later": text(skill("d", "paths: src/**\n")), "manual": "~/.claude/skills/manual"}}
    heard = Heard()
    [run] = bench.run(experiment(agent=WITH_TOOLS, variants={"v": variant}), observer=heard).runs()

    assert "helper" in run.loaded.subagents
    assert "passes over ~/.claude/agents/broken.md (" in heard


def test_a_setting_written_in_the_experiment_may_not_be_skipped(api):
    with pytest.raises(bench.Stopped, match=r"its setting permissions\.allow did not load"):
        bench.run(experiment(variants={"v": {"settings": {"permissions": {"allow": ["mcp__plugin_notes_*"]}}}}))


def test_a_run_that_lacks_what_claude_code_listed_stops_the_batch(api):
    variant = {"files": {".claude/skills/s/SKILL.md": text(skill("d"))}, "setup": "rm -r .claude"}
    with pytest.raises(bench.Stopped, match=r"skills/s/SKILL\.md didn't load"):
        bench.run(experiment(agent=WITH_TOOLS, variants={"v": variant}))

    assert api.requests == []


def test_agents_md_and_its_imports_are_expected_and_recorded(api):
    variant = {"files": {"AGENTS.md": text("@more.md"), "more.md": text("more")}}
    batch = bench.run(experiment(variants={"v": variant}))

    files = ["workspace/AGENTS.md", "workspace/more.md"]
    assert (batch.experiment.variants["v"].instructions, list(next(batch.runs()).loaded.instructions)) == (files, files)


def test_a_servers_other_keys_are_passed_on():
    server = {"command": "x", "args": ["y"], "timeout": 60000, "description": "Notes"}
    write({".mcp.json": {"mcpServers": {"notes": server}}})

    assert bench.load(experiment(variants={"v": {"mcp_servers": ".mcp.json"}})).variants["v"].mcp_servers == {
        "notes": server | {"type": "stdio"}
    }


def test_a_marketplaces_plugin_can_be_removed_by_name(api, home):
    marketplace(home)
    [run] = bench.run(experiment(variants={"v": {"from": "~/.claude", "plugins": {"picked": None}}})).runs()

    assert run.loaded.plugins == ["lsp"]


def test_a_copy_of_the_folder_never_reads_the_live_one(api, home):
    need_sandbox()
    python = "from pathlib import Path; print((Path.home() / '.claude' / 'data' / 'h.txt').read_text())"
    commands = ["sh ~/.claude/hooks/start.sh", {"command": sys.executable, "args": ["-c", python]}]
    body = f"Inline !`cat ~/.claude/docs/inline.md` @~/.claude/flows/f.md @~/notes/n.md @{home}/.claude/flows/g.md"

    def files(mark):
        names = ["docs/import.md", "docs/inline.md", "docs/read.md", "docs/absolute.md", "docs/prompt.md"]
        names += ["flows/f.md", "flows/g.md", "lib/sibling.txt", "data/h.txt", "skills/s/data.txt"]
        return {name: f"{mark}-{Path(name).stem}" for name in names} | {
            "CLAUDE.md": "@~/.claude/docs/import.md @~/.claude/only-live.md",
            "commands/go.md": body,
            "hooks/start.sh": 'cat "$HOME/.claude/lib/sibling.txt"; echo ran >> ~/.claude/logs/hook.log',
            "logs/hook.log": "",
            "skills/s/SKILL.md": skill("d"),
            "skills/s/go.sh": f"cat '{home}/.claude/skills/s/data.txt'",
            "settings.json": hooks("SessionStart", *commands),
        }

    write(files("LIVE") | {"only-live.md": "LIVE-only"}, home / ".claude")
    write(files("COPY"), "copy")
    write({"~/notes/n.md": "COPY-n"})
    reads = (tool("Read", file_path=path) for path in ("~/.claude/docs/read.md", f"{home}/.claude/docs/absolute.md"))
    api.uses_tools(*reads, tool("Bash", command="sh ~/.claude/skills/s/go.sh"))
    prompts = [{"input": ["/go", "See @~/.claude/docs/prompt.md"]}]
    loaded = bench.load(experiment(agent=WITH_TOOLS, variants={"v": {"from": "copy"}}, prompts=prompts))
    before = contents(home / ".claude")
    [run] = bench.run(loaded).runs()

    wanted = ["import", "inline", "read", "absolute", "prompt", "f", "g", "n", "sibling", "h", "data"]
    assert [name for name in wanted if f"COPY-{name}" not in api.requests[-1].text] == []
    assert "LIVE-" not in api.requests[-1].text
    assert (contents(home / ".claude"), run.notes) == (before, [])


def test_a_projects_command_cant_attach_a_live_file(api):
    write({"~/.claude/x.md": "LIVE-TEXT", "shop/.claude/commands/go.md": "COMMAND-TEXT @~/.claude/x.md"})
    bench.run(experiment(agent=WITH_TOOLS, workspace="shop", prompts=["/go"]))

    assert ("COMMAND-TEXT" in api.requests[0].text, "LIVE-TEXT" in api.requests[0].text) == (True, False)


def test_only_what_is_named_is_frozen_and_never_credentials_or_history(home):
    mentions = (
        "~/.claude/docs/a.md ~/.claude/.credentials.json ~/.claude/history.jsonl ~/.claude/projects ~/.claude/.env"
    )
    private = [".credentials.json", "history.jsonl", "projects/p/1.jsonl", ".env", "docs/.env", "hooks/logs/p.json"]
    write({"CLAUDE.md": f"{mentions} @.env", "docs/a.md": "a", "unnamed/b.md": "b", "hooks/h.sh": ""}, home / ".claude")
    write(dict.fromkeys(private, "PRIVATE"), home / ".claude")
    link({".claude/docs/peek": "../projects", ".claude/docs/login": "../.credentials.json"}, home)
    variants = bench.load(experiment(variants=LIVE | {"part": {"user_claude_md": "~/.claude/CLAUDE.md"}})).variants

    assert sorted(variants["live"].config) == ["CLAUDE.md", "docs/a.md", "hooks/h.sh", "hooks/logs/.keep"]
    assert sorted(variants["part"].config) == ["CLAUDE.md", "docs/a.md"]


def test_what_git_ignores_in_a_config_folder_still_loads(home):
    write({".gitignore": "commands/private.md\n", "commands/private.md": "x", "commands/a.md": "x"}, "shop")
    subprocess.run("git init -q && git add -A", shell=True, cwd="shop", check=True)

    assert "commands/private.md" in bench.load(experiment(variants={"v": {"from": "shop"}})).variants["v"].config


def test_a_hook_that_fails_is_shown_and_one_that_says_no_is_not(api, home):
    failing = hooks("SessionStart", "python3 ~/.claude/hooks/absent.py", "no-such-program", "sh ~/bin2/own.sh")
    blocking = hooks("PreToolUse", "echo refused >&2; exit 2")
    write(
        {"~/.claude/settings.json": {"hooks": failing["hooks"] | blocking["hooks"]}, "~/bin2/own.sh": "echo OWN-TEXT"}
    )
    api.uses_tools(tool("Read", file_path="x"))
    heard = Heard()
    batch = bench.run(experiment(agent=CLAUDE | {"tools": ["Read"]}, variants=LIVE, prompts=2), observer=heard)

    notes = sorted(note for note in bench.report(batch).summary.notes if "hook" in note)
    assert [note.split(": ")[1] for note in notes] == [f"a SessionStart hook failed with status {n}" for n in (127, 2)]
    assert "live, in 2 runs" in notes[1]
    assert "'~/.claude/hooks/absent.py'" in notes[1]
    assert sum("hook failed" in line for line in heard.lines) == 2
    assert "OWN-TEXT" in api.requests[0].text  # a script that a hook names is found wherever it is
