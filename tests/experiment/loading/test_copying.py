"""What a copy of a workspace leaves behind, and the size limits of inline text."""

import subprocess
from pathlib import Path

import pytest
from support import experiment, text, write

import bench
from bench.content.files import MB


def link(name, target):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).symlink_to(Path(target).expanduser().absolute())


def loaded(**keys):
    live = bench.load(experiment(prompts=[{"id": "p", "input": "x", "workspace": "repo"} | keys]))
    return sorted(live.start_files(live.prompts["p"])), " ".join(live.variants["only"].notes)


def test_a_workspace_follows_links_within_the_project_and_to_its_configuration_but_no_others():
    write({"~/.ssh/config": "", "~/.config/gh/hosts.yml": "", "~/diary.txt": "", ".env": "", "hidden/test.sh": ""})
    write({"shared/lib.py": "", "~/dotfiles/agents.md": "", "~/dotfiles/pdf/SKILL.md": ""})
    refused = {"keys": "~/.ssh", "hosts": "~/.ssh/config", "gh": "~/.config/gh", "home": "~", "settings": ".env"}
    refused |= {"AGENTS.md": "~/.config/gh/hosts.yml"}
    followed = {"lib": "shared", "CLAUDE.md": "~/dotfiles/agents.md", ".claude/skills/pdf": "~/dotfiles/pdf"}
    for name, target in (refused | followed | {"answer": "hidden/test.sh"}).items():
        link(f"repo/{name}", target)
    link("shared/diary", "~/diary.txt")
    files, note = loaded(checks=[{"command": "true", "files": {"tests": "hidden"}}])

    assert files == [".claude/skills/pdf/SKILL.md", "CLAUDE.md", "lib/lib.py"]
    assert "runs lack repo/AGENTS.md, repo/gh" in note


def test_a_link_to_the_project_or_the_config_folder_brings_no_answers_keys_or_history():
    write({".env": "", "hidden/test.sh": "", "notes.txt": "", "~/.claude/history.jsonl": ""})
    link("repo/up", ".")
    link("repo/.claude", "~/.claude")
    assert loaded(checks=[{"command": "true", "files": {"tests": "hidden"}}])[0] == ["up/notes.txt"]


def test_a_folder_under_files_follows_no_link_to_keys_unless_it_is_named():
    write({"~/.ssh/config": "", "~/data/rows.csv": "", "repo/x": "", "extra/y": ""})
    link("extra/keys", "~/.ssh")
    link("extra/data", "~/data")
    assert loaded(files={"extra": "extra", "named": "~/data"})[0] == ["extra/y", "named/rows.csv", "x"]


def test_a_skill_follows_its_links_into_dotfiles_but_not_to_keys():
    write({"~/.ssh/config": "", "~/dotfiles/run.sh": "", "pdf/SKILL.md": ""})
    link("pdf/run.sh", "~/dotfiles/run.sh")
    link("pdf/keys", "~/.ssh")
    variant = bench.load(experiment(variants={"v": {"skills": ["pdf"]}})).variants["v"]
    assert sorted(variant.config) == ["skills/pdf/SKILL.md", "skills/pdf/run.sh"]


def test_what_a_folder_ignores_stays_behind_without_git():
    write({"repo/.gitignore": ".env\n*.log\n!kept.log\n", "repo/api/.gitignore": "/private/\n"})
    write(dict.fromkeys(("repo/.env", "repo/a.log", "repo/kept.log", "repo/api/.env", "repo/api/private/x"), ""))

    assert loaded()[0] == [".gitignore", "api/.gitignore", "kept.log"]
    assert not Path("repo/.git").exists()


@pytest.mark.parametrize("repository", [".", "repo/inner"], ids=["above-an-untracked-folder", "nested"])
def test_credentials_that_another_repository_ignores_stay_behind(repository):
    write({f"{repository}/.gitignore": ".env\n", "repo/inner/.env": "", "repo/inner/main.py": ""})
    subprocess.run(["git", "init", "-q", repository], check=True)
    assert [name for name in loaded()[0] if not name.endswith(".gitignore")] == ["inner/main.py"]


@pytest.mark.parametrize("key", ["claude_md", "system_prompt", "rules"])
def test_inline_instructions_have_the_limit_of_a_file(key):
    variant = {key: {"long": text("é" * (2 * MB + 1))} if key == "rules" else text("é" * (2 * MB + 1))}
    write({"experiment.json": {"agent": {"model": "m"}, "variants": {"v": variant}, "prompts": ["x"]}})
    with pytest.raises(bench.InputError, match=rf"variants\.v\.{key}.*over the limit of 4 MB"):
        bench.load("experiment.json")


def test_an_inline_patch_has_the_limit_of_a_file():
    solution = {"patch": text("diff --git " + "x" * 16 * MB)}
    write({"prompts.jsonl": {"input": "x", "checks": [{"command": "true"}], "solution": solution}})
    with pytest.raises(bench.InputError, match="over the limit of 16 MB"):
        bench.load(experiment(prompts="prompts.jsonl"))
