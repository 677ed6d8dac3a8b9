import shutil
import subprocess
from pathlib import Path

import pytest
from support import MESSAGES, TWO, cli, commit, experiment, need, stopping, write

import bench

EXAMPLES = sorted((Path(__file__).parents[2] / "docs/workflows").glob("*.yml"))
AIMS = {"primary": "words_per_turn", "goals": {"words_per_turn": "lower"}, "margins": {"words_per_turn": 5}}


def statuses(api, change, **options):
    api.script = lambda r: "word " * (50 + ("Be brief" in r.text) * change(int(r.prompt[-1])))
    bench.run(experiment(agent=MESSAGES, variants=TWO, prompts=8, **AIMS), options=bench.Options(**options))
    return [bench.report().gate(needs_proof=proof).exit_status for proof in (False, True)]


@pytest.mark.parametrize(
    ("change", "expected"),
    [(lambda n: 20, [1, 1]), (lambda n: -20, [0, 0]), (lambda n: 2, [0, 0]), (lambda n: 30 * (-1) ** n, [0, 1])],
    ids=["worse", "better", "within the margin", "too noisy to tell"],
)
def test_the_gate(api, change, expected):
    assert statuses(api, change) == expected


def test_runs_that_were_cut_off_hide_no_regression(api):
    def reply(request):
        is_changed = "Be brief" in request.text
        return (
            stopping("max_tokens", "cut")
            if is_changed and request.prompt[-1] < "4"
            else "word " * (50 + 30 * is_changed)
        )

    api.script = reply
    bench.run(experiment(agent=MESSAGES, variants=TWO, prompts=10, **AIMS))

    assert bench.report().gate().exit_status == 1


def test_a_stale_or_simulated_batch_passes_nothing(api):
    assert statuses(api, lambda n: 0) == [0, 0]
    experiment(agent=MESSAGES, variants=TWO | {"brief": {"claude_md": {"text": "Edited."}}}, prompts=8, **AIMS)
    assert "brief changed since" in bench.report().gate().reason
    bench.run("experiment.yaml", rehearse=True)
    assert bench.report().gate().exit_status == 3


def test_a_revisions_imports_never_come_from_the_working_tree():
    Path("shop").mkdir()
    Path("shop/docs").symlink_to("shared")
    commit({"CLAUDE.md": f"@{Path.cwd()}/shop/a.md @docs/b.md", "a.md": "OLD A", "shared/b.md": "OLD B"}, "2026-01-01")
    variants = {
        "old": {"claude_md": {"path": "shop/CLAUDE.md", "revision": "main"}},
        "new": {"claude_md": "shop/CLAUDE.md"},
    }
    assert bench.load(experiment(variants=variants)).identical_variants() == {"new": "old"}
    write({"shop/a.md": "NEW", "shop/shared/b.md": "NEW"})
    loaded = bench.load("experiment.yaml")

    assert [loaded.contents.text(file) for file in loaded.variants["old"].workspace.values()][1:] == ["OLD A", "OLD B"]


def test_missing_runs_or_none_are_no_verdict(api):
    assert cli("report", "--fail-on-regression").returncode == 3
    assert statuses(api, lambda n: 20, max_runs=14) == [3, 3]
    bench.resume()
    assert cli("report", "--fail-on-regression").returncode == 1


def test_missing_judgements_are_no_verdict(api):
    api.script = lambda request: "no JSON" if request.is_judge and "question 0" in request.prompt else None
    bench.run(experiment(agent=MESSAGES, variants=TWO, prompts=4, primary="judge.prose_quality"))
    assert bench.report().gate().exit_status == 3
    bench.judge()
    assert bench.report().gate().reason == "No verdict: “prose quality” score is missing for 2 runs."


def test_it_must_know_which_way_is_worse():
    write({"t.csv": "variant,prompt,size\n" + "".join(f"a,{n},{n}\nb,{n},{n + 9}\n" for n in range(6))})
    options = ["report", "t.csv", "--primary", "size", "--fail-on-regression"]

    assert [cli(*options, *goal).returncode for goal in ([], ["--goal=lower"], ["--goal=higher"])] == [2, 1, 0]


def test_a_variant_takes_its_files_and_their_imports_from_a_revision():
    Path("shop").mkdir()
    Path("shop/CLAUDE.md").symlink_to("AGENTS.md")
    skill = {"skills/a/SKILL.md": "OLD SKILL"}
    commit({"AGENTS.md": "OLD @docs/a.md @../outside.md", "docs/a.md": "OLD IMPORT"} | skill, "2026-01-01")
    write({"shop/AGENTS.md": "NEW", "shop/docs/a.md": "NEW", "shop/skills/a/SKILL.md": "NEW", "outside.md": "OUTSIDE"})
    old = {
        "claude_md": {"path": "shop/CLAUDE.md", "revision": "main"},
        "skills": [{"path": "shop/skills", "revision": "main"}],
    }
    first, second = (bench.load(experiment(variants={"main": old})) for _ in range(2))

    variant = first.variants["main"]
    texts = [first.contents.text(file) for file in (*variant.workspace.values(), *variant.config.values())]
    assert texts == ["OLD @docs/a.md @imports/outside.md", "OLD IMPORT", "OUTSIDE", "OLD SKILL"]
    assert variant.fingerprint == second.variants["main"].fingerprint
    with pytest.raises(bench.InputError, match="didn't exist at main"):
        bench.load(experiment(variants={"v": {"claude_md": {"path": "shop/new.md", "revision": "main"}}}))


def test_the_workflow_examples_pass_actionlint():
    need(None if shutil.which("actionlint") else "actionlint isn't installed")
    done = subprocess.run(["actionlint", *EXAMPLES], capture_output=True, text=True)

    assert (len(EXAMPLES), done.returncode, done.stdout) == (2, 0, "")
