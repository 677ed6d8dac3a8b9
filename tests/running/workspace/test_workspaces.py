import subprocess
import sys
from pathlib import Path

import pytest
from support import CLAUDE, WITH_TOOLS, Heard, cli, commit, experiment, need_sandbox, text, tool, write

import bench

PATCH = "--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-OLD\n+NEW\n"


def in_shop(number=1, **keys):
    return [{"id": f"p{n}", "input": f"task {n}", "workspace": "shop"} | keys for n in range(number)]


def shell_output(api, command, **keys):
    need_sandbox()
    api.uses_tools(tool("Bash", command=command))
    return [run.tool_calls[0].text for run in bench.run(experiment(agent=WITH_TOOLS, **keys)).runs()]


def test_a_variant_is_prepared_once_and_leaves_no_trace(api, home):
    commit({"app.py": "OLD\n", "gone.txt": "OLD", "fix.patch": PATCH, "answer.py": "OLD"}, "2026-01-01")
    setup = f"echo x >> {home}/setups; echo made > made.txt; git add -A; git commit -qm TELLTALE; git checkout -qb fix"
    variant = {"files": {"gone.txt": None}, "patch": "shop/fix.patch", "setup": setup}
    keys = {"checks": {"command": "test -f made.txt"}, "solution": {"files": {"app.py": "shop/answer.py"}}}
    look = "ls; cat app.py; git add -A; git status -s; git log --all --format='%s %D'"
    look += "; git reflog --all --format=%s | sort -u"
    look += "; git cat-file --batch-all-objects --batch | grep -ac -e OLD -e TELLTALE || true"
    outputs = shell_output(api, look, variants={"v": variant}, prompts=in_shop(2, **keys))

    assert outputs == ["app.py\nmade.txt\nNEW\nInitial commit HEAD -> main\nInitial commit\n0"] * 2
    assert ((home / "setups").read_text(), bench.scores().query("metric == 'passed'")["value"].sum()) == ("x\n", 2)


def test_what_setup_tied_to_its_folder_follows_each_copy(api):
    commit({"app.py": "print('OLD')\n", ".gitignore": "env/\n"}, "2026-01-01")
    setup = f"{sys.executable} -m venv --without-pip env && pwd > $(echo env/lib/*/site-packages)/app.pth"
    setup += " && ln -s $PWD/app.py link && pwd > where.txt"
    look = "git status -s; sed -i s/OLD/NEW/ app.py; cat link; env/bin/python -I -c 'import app'; pwd | cmp - where.txt"

    assert shell_output(api, look, variants={"v": {"setup": setup}}, prompts=in_shop(2)) == ["print('NEW')\nNEW"] * 2


def test_a_check_finds_what_the_agent_installed_and_a_tracked_file_counts_though_it_is_ignored(api):
    commit({"lib/core.py": "a\n"}, "2026-01-01")
    commit({".gitignore": "lib/\n.venv/\n"}, "2026-01-02")
    prompts = in_shop(checks={"command": 'grep b "$(cat .venv/where)/lib/core.py"'})
    shell_output(api, "echo b >> lib/core.py; mkdir .venv; pwd > .venv/where", prompts=prompts)

    assert bench.scores().set_index("metric")["value"][["passed", "lines_changed"]].tolist() == [1, 1]


def test_a_revision_keeps_the_file_that_a_later_commit_solves():
    old = commit({"app.py": "OLD", "test.sh": "grep NEW app.py"}, "2026-01-01")
    commit({"app.py": "NEW"}, "2026-01-02")
    keys = {"checks": {"command": "sh test.sh", "files": {"test.sh": "shop/test.sh"}}}
    keys |= {"workspace": {"path": "shop", "revision": old}, "solution": {"files": {"app.py": "shop/app.py"}}}
    loaded = bench.load(experiment(prompts=in_shop(**keys)))
    [workspace] = loaded.workspaces.values()

    assert {name: loaded.contents.text(file) for name, file in workspace.files.items()} == {"app.py": "OLD"}
    assert workspace.withheld == ["test.sh"]


def test_a_folder_within_a_repository_leaves_out_what_git_ignores():
    commit({".gitignore": ".env\n", "app/main.py": "", "app/.env": "x"}, "2026-01-01")
    [workspace] = bench.load(experiment(prompts=in_shop(workspace="shop/app"))).workspaces.values()

    assert list(workspace.files) == ["main.py"]


def test_a_hook_or_a_git_setting_is_a_change():
    commit({"app.py": ""}, "2026-01-01")
    setups = {"hook": "mkdir -p .git/hooks; touch .git/hooks/pre-commit", "setting": "git config pull.rebase true"}
    variants = {"baseline": {}} | {name: {"setup": setup} for name, setup in setups.items()}

    assert bench.plan(experiment(variants=variants, prompts=in_shop())).idle == []


def test_a_patch_that_only_mentions_a_change_is_refused():
    with pytest.raises(bench.InputError, match="diff -ruN"):
        bench.load(experiment(variants={"v": {"patch": text(f"Only in b: README.md\n{PATCH}")}}))


def test_a_prepared_workspace_that_had_to_make_room_is_prepared_again(api, monkeypatch, home):
    monkeypatch.setattr("bench.running.workspace.cache.MAX_BYTES_KEPT", 0)
    variants = {name: {"setup": f"touch {name}; echo x >> {home}/setups"} for name in "ab"}
    bench.run(experiment(variants=variants), options=bench.Options(jobs=1))

    assert (len(api.requests), len((home / "setups").read_text().split()) > 2) == (2, True)


def test_a_run_stores_a_diff_that_applies_and_its_size(api):
    need_sandbox()
    commit({"app.py": "a\nb\n", "old.txt": "1\n2\n3\n", ".gitignore": "build/\n"}, "2026-01-01")
    edits = "echo c >> app.py; rm old.txt; echo é > 'new é.txt'; mkdir build .venv; seq 99 | tee build/x .venv/x"
    api.uses_tools(tool("Bash", command=f"{edits}; git commit -qam x"))
    [run] = bench.run(experiment(agent=WITH_TOOLS, prompts=in_shop())).runs()
    subprocess.run(["git", "-C", "shop", "apply"], input=run.diff.text.encode(), check=True)

    assert {path.name: path.read_text() for path in Path("shop").glob("[!.]*")} == {
        "app.py": "a\nb\nc\n",
        "new é.txt": "é\n",
    }
    scores = bench.scores().set_index("metric")["value"]
    assert (run.diff.added, run.diff.removed, scores["files_changed"], scores["lines_changed"]) == (2, 3, 3, 5)
    assert "+2 −3" in bench.report().html.read_text()


@pytest.mark.parametrize(
    "idle",
    [
        {"files": {"app.py": text("OLD\n")}},
        {"project_config": False},
        {"setup": "touch app.py; mkdir .ruff_cache; date > .ruff_cache/x"},
        {"patch": text(PATCH), "setup": "echo OLD > app.py"},
    ],
)
def test_a_variant_that_changes_nothing_costs_no_run(api, idle):
    commit({"app.py": "OLD\n"}, "2026-01-01")
    file = experiment(variants={"baseline": {}, "real": {"patch": text(PATCH)}, "idle": idle}, prompts=in_shop(2))
    with pytest.raises(bench.InputError, match=r"^idle changes nothing: once prepared, it is the same as baseline"):
        bench.run(file)

    assert api.requests == []


def test_a_variant_that_changes_only_some_workspaces_is_named_before_and_after(api):
    prompts = [{"id": name, "input": "x", "files": {"a.txt": text(name)}} for name in ("done", "todo")]
    file = experiment(variants={"baseline": {}, "fix": {"setup": "printf done > a.txt"}}, prompts=prompts)
    bench.run(file, observer=(heard := Heard()))

    assert "fix leaves the workspace as baseline has it on 1 of 2 prompts (done)" in heard
    assert "fix: it left the workspace as the baseline has it on 1 prompt." in bench.report().summary.notes


def test_a_patch_that_doesnt_apply_costs_no_run(api):
    write({"shop/app.py": "OTHER\n"})
    with pytest.raises(bench.Stopped, match=r"the patch of 'v' .* does not apply"):
        bench.run(experiment(variants={"baseline": {}, "v": {"patch": text(PATCH)}}, prompts=in_shop()))

    assert api.requests == []


def test_a_patch_applies_however_it_was_saved():
    patches = {"clean": PATCH, "cut": PATCH.rstrip(), "windows": "\ufeff" + PATCH.replace("\n", "\r\n")}
    write({"shop/app.py": "OLD\n"} | {f"{name}.patch": patch for name, patch in patches.items()})
    check = {"command": "printf 'NEW\\n' | cmp - app.py"}
    prompts = [{"id": name, "input": name, "checks": check, "solution": f"{name}.patch"} for name in patches]
    trials = bench.plan(experiment(workspace="shop", prompts=prompts)).solutions

    assert {trial.prompt: trial.verdict for trial in trials} == dict.fromkeys(patches, "sound")


def test_plan_proves_each_task_under_each_variant():
    write({"shop/app.py": "OLD\n"})
    checks = {"good": "grep NEW app.py", "easy": "true", "hard": "echo WHY; false"}
    prompts = [
        {
            "id": name,
            "input": name,
            "workspace": "shop",
            "checks": {"command": command},
            "solution": {"patch": text(PATCH)},
        }
        for name, command in checks.items()
    ]
    variants = {"baseline": {}, "moved": {"setup": "mv app.py b.py"}, "idle": {"setup": "true"}}
    said = " ".join(cli("plan", experiment(agent=CLAUDE, variants=variants, prompts=prompts)).stdout.split())

    assert [
        words
        for words in (
            "In 1 of 3 tasks, the checks fail before",
            "pass before anything is done on easy",
            "fail with the reference solution on hard under baseline, idle (command echo WHY; false: WHY)",
            "doesn't apply on good under moved, so it wasn't checked there",
            "can't answer its question",
            "idle changes nothing",
        )
        if words not in said
    ] == []
