"""A workspace's own agent configuration."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import WITH_TOOLS, commit, experiment, text, tool, write

import bench
from bench.content.files import BlobStore
from bench.experiment.project_config import reachable
from bench.instructions.config_paths import redirected, redirects_for

PROJECT = {
    "CLAUDE.md": "# Root\nOWN-root\n@docs/guide.md\n",
    "CLAUDE.local.md": "OWN-local",
    "docs/guide.md": "## Git\r\nOWN-guide\r\n## Other\r\nStays.\r\n",
    ".claude/AGENTS.md": "OWN-agents",
    ".claude/rules/git.md": "# Git\nOWN-rule\n",
    ".claude/skills/s/SKILL.md": "---\ndescription: OWN-skill\n---\nx",
    "lib/CLAUDE.md": "# Git\nOWN-nested\n",
    "lib/AGENTS.md": "OWN-nestedagents",
    "lib/.claude/rules/deep.md": "OWN-deep",
    "lib/.mcp.json": "{}",
    "lib/app.py": "",
}


def marks_by_variant(api, variants):
    """Which of the project's texts reached the model, once it had read a nested file."""
    write(PROJECT, "shop")
    api.uses_tools(tool("Read", file_path="lib/app.py"))
    runs = bench.run(experiment(agent=WITH_TOOLS, variants=variants, workspace="shop")).runs()
    sent = {
        run.variant: "".join(request.text for request in api.requests if run.folder in request.text) for run in runs
    }
    return {name: set(re.findall(r"OWN-(\w+)", text)) for name, text in sent.items()}


def test_which_of_the_projects_files_reach_the_model(api):
    variants = {
        "set": {"claude_md": "shop/CLAUDE.md"},
        "ungoverned": {},
        "own": {"project_config": True},
        "none": {"project_config": False},
        "less": {"project_config": True, "drop_sections": "Git"},
    }
    marks = marks_by_variant(api, variants)

    assert marks["own"] == marks["set"] == {"root", "local", "guide", "rule", "skill", "nested", "deep"}
    assert marks["ungoverned"] == {"skill"}, "beside a variant with claude_md, an empty one has no instructions"
    assert marks["none"] == set(), "project_config: false removes it at any depth"
    assert marks["own"] - marks["less"] == {"guide", "rule", "nested"}, "drop_sections reaches it"


def test_an_empty_variant_keeps_the_projects_files_if_no_variant_sets_claude_md():
    write(PROJECT, "shop")
    loaded = bench.load(experiment(variants={"own": {}, "less": {"drop_sections": "Git"}}, workspace="shop"))

    assert loaded.workspace_files(loaded.variants["own"], loaded.prompts["p0"]).keys() == PROJECT.keys()
    assert loaded.variants["less"].project_drops == ["Git"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"variants": {"v": {"files": {"CLAUDE.MD": None}}}},
            r"variants.v.files.CLAUDE.MD: .* Did you mean 'CLAUDE.md'",
        ),
        ({"variants": {"v": {"files": {"**/*.md": None}}}}, "takes no patterns"),
        ({"prompts": [{"input": "x", "files": {"absent": None}}]}, "no workspace has absent"),
    ],
)
def test_removing_what_no_workspace_has_is_an_error(keys, message):
    write(PROJECT, "shop")
    with pytest.raises(bench.InputError, match=message):
        bench.load(experiment(workspace="shop", **keys))


def test_a_removal_may_match_one_workspace_or_an_inherited_file():
    write(PROJECT, "shop")
    variants = {"a": {"files": {"new": text("x")}}, "b": {"extends": "a", "files": {"new": None, "lib": None}}}
    loaded = bench.load(experiment(variants=variants, prompts=["bare", {"input": "x", "workspace": "shop"}]))

    assert loaded.variants["b"].workspace == {"new": None, "lib": None}


def test_ablation_screens_the_files_that_the_workspace_loads(api):
    files = {"AGENTS.md": "# Tone\n- TONE-RULE\n", ".claude/rules/a.md": "# Git\n- GIT-RULE\n\n@x.mdc\n"}
    write(files | {".claude/rules/x.mdc": "# Unloaded\n- Never seen.\n"}, "shop")
    Path("shop/CLAUDE.md").symlink_to("AGENTS.md")
    report = bench.ablate(experiment(workspace="shop", prompts=3, primary="words_per_turn"))

    documents = report.batch.experiment.ablation.documents.values()
    assert sorted(str(Path(file.origin).relative_to(Path.cwd() / "shop")) for file in documents) == sorted(files)
    assert sum("TONE-RULE" in request.text for request in api.requests) == len(api.requests) / 2
    assert sum("GIT-RULE" in request.text for request in api.requests) == len(api.requests) / 2


def test_ablation_says_when_the_projects_file_differs_between_prompts(api):
    revisions = [commit({"CLAUDE.md": f"- Rule {n}."}, f"2026-01-0{n}") for n in (1, 2, 3)]
    prompts = [{"id": sha, "input": "x", "workspace": {"path": "shop", "revision": sha}} for sha in revisions]
    with pytest.raises(bench.InputError, match=r"CLAUDE\.md differs between prompts"):
        bench.ablate(experiment(prompts=prompts, primary="words_per_turn"))


NAMES = st.sampled_from(["a", "b", "a/b", "b/a", "a/b/c", "../a", "."])


@settings(max_examples=40)
@given(links=st.dictionaries(NAMES.filter(lambda name: "." not in name), NAMES), imported=NAMES)
def test_links_and_imports_that_go_round_come_to_an_end(links, imported):
    contents = BlobStore()
    tree = {name: contents.add_text(target)._replace(kind="link") for name, target in links.items()}
    tree["CLAUDE.md"] = contents.add_text(f"@{imported}/x.md @CLAUDE.md")

    found = reachable(["CLAUDE.md"], tree, contents)
    assert "CLAUDE.md" in found
    assert found.items() <= tree.items()


@given(before=st.sampled_from(["", " ", "'", "(", "="]), after=st.sampled_from(["", "/x", " ", '"', ". "]))
def test_only_the_config_folder_itself_is_redirected(home, before, after):
    others = f"{home}/.claude.json {home}/.claude-old /mnt{home}/.claude ~/.claude/x"
    written = f"{before}{home}/.claude{after} {before}/Users/a.b/.claude{after} {others}"
    result = redirected(written.encode(), redirects_for([written], home / ".claude", {}), "/run").decode()

    assert result == f"{before}/run{after} {before}/run{after} {others}"
