from pathlib import Path

import pytest
import yaml
from support import Heard, commit, write

import bench
from bench.workflows.init import init

SECTIONS = "# Shop\n\n## Git\n- Commit.\n\n## Tone\n- Be brief.\n- Skip greetings.\n\n## Tests\n- Run them.\n"


def written(folder="trial"):
    return yaml.safe_load(init(Path(folder), Heard()).read_text())


@pytest.mark.parametrize(
    "files",
    [
        {"AGENTS.md": SECTIONS},
        {"CLAUDE.md": "@AGENTS.md", "AGENTS.md": SECTIONS},
        {".claude/CLAUDE.md": SECTIONS, "AGENTS.md": SECTIONS.replace("Tone", "Unloaded") * 2},
        {
            ".claude/rules/all.md": SECTIONS,
            ".claude/rules/some.md": "---\npaths: x\n---\n# A\n# Later\n1\n2\n3\n4\n# B\n",
        },
        {"CLAUDE.local.md": SECTIONS, ".gitignore": "CLAUDE.local.md\n"},
    ],
    ids=lambda files: " ".join(files),
)
def test_it_finds_what_claude_code_loads_in_a_repository(files, monkeypatch):
    commit(files | {"lib/app.py": ""}, "2026-01-01")
    monkeypatch.chdir("shop/lib")
    spec = written()

    assert (spec["workspace"], spec["variants"]["ungoverned"]) == ("../..", {"project_config": False})
    assert spec["variants"]["no-tone"] == {"extends": "current", "drop_sections": ["Tone"]}


def test_setup_is_guessed_from_the_lock_files_and_marked(monkeypatch):
    commit(dict.fromkeys(["uv.lock", "requirements.txt", "package-lock.json"], ""), "2026-01-01")
    monkeypatch.chdir("shop")

    assert written()["setup"] == "uv sync && npm ci"
    assert "# a guess from uv.lock, package-lock.json" in Path("trial/experiment.yaml").read_text()


def test_current_is_all_of_the_users_configuration_and_the_plan_lists_it(monkeypatch):
    write({"~/.claude/skills/tally/SKILL.md": "---\ndescription: d\n---\nx"})
    write({"~/.claude/agents/a.md": "---\nname: helper\ndescription: d\n---\nx"})
    commit({"CLAUDE.md": SECTIONS, "app.py": ""}, "2026-01-01")
    monkeypatch.chdir("shop")
    written(".")
    current, _, ungoverned = bench.plan("experiment.yaml").variants

    assert (list(current.files), current.others) == (
        ["workspace/CLAUDE.md"],
        {"skills": ["tally"], "subagents": ["helper"]},
    )
    assert (ungoverned.files, ungoverned.others) == ({}, {})
    assert [list(one.files) for one in bench.load("experiment.yaml").workspaces.values()] == [["CLAUDE.md", "app.py"]]


def test_a_folder_without_git_gives_only_its_configuration():
    write(
        {"CLAUDE.md": "@AGENTS.md", "AGENTS.md": SECTIONS, ".env": "x", ".claude/rules/a.md": "a", ".claude/x.log": ""}
    )
    spec = written()

    assert "workspace" not in spec
    assert spec["variants"]["current"] == {
        "claude_md": "../CLAUDE.md",
        "files": {".claude/rules": "../.claude/rules", "AGENTS.md": "../AGENTS.md"},
    }
    assert "no-tone" in spec["variants"]
