"""Under reports/, bench replaces and removes only what it wrote."""

import shutil
from pathlib import Path

import pytest
from support import MESSAGES, contents, experiment, write

import bench
from bench.workflows.support.outputs import LIST

SCORES = "variant,prompt,score\na,p,1\nb,p,2\n"


def test_a_tables_report_goes_beside_a_folder_of_the_users():
    write({"q3.csv": SCORES, "reports/q3/index.html": "mine", "reports/q3/summary.json": {"id": "q3"}})
    before = contents("reports/q3")

    assert [bench.report("q3.csv").folder.name for _ in range(2)] == ["q3-2", "q3-2"]
    assert contents("reports/q3") == before


def test_a_report_that_the_user_has_edited_is_left_as_it_is():
    write({"q3.csv": SCORES})
    (bench.report("q3.csv").folder / LIST).unlink()  # as the first release left it
    write({"q3.csv": SCORES + "a,q,3\nb,q,5\n"})
    assert bench.report("q3.csv").folder.name == "q3"

    write({"reports/q3/summary.md": "my notes", "q3.csv": SCORES})
    before = contents("reports")
    with pytest.raises(bench.InputError, match=r"reports/q3/summary\.md isn't as bench wrote it"):
        bench.report("q3.csv")
    assert contents("reports") == before


@pytest.mark.parametrize("has_list", [True, False])
def test_the_dashboard_removes_its_own_pages_and_no_others(api, has_list):
    gone = bench.run(experiment(agent=MESSAGES))
    site = bench.dashboard().parent
    for file in [site / LIST] * (not has_list):
        file.unlink()
    write({site / "batches/notes.html": "mine"})
    kept = bench.run("experiment.yaml", new=True)
    shutil.rmtree(gone.folder)
    bench.dashboard()

    assert {file.name for file in (site / "batches").iterdir()} == {"notes.html", f"{kept.id}.html"}


def test_the_users_own_dashboard_and_judge_files_stay(api):
    batch = bench.run(experiment(agent=MESSAGES))
    own = {"reports/dashboard/index.html": "mine", f"reports/{batch.id}/.gitignore": "*.html\n"}
    write(own)
    with pytest.raises(bench.InputError, match="left as it is"):
        bench.dashboard()

    assert bench.export(format="judge") == bench.export(format="judge")
    write(notes := {f"reports/{batch.id}/judge.md": "my marks"})
    with pytest.raises(bench.InputError, match="left as it is"):
        bench.export(format="judge")
    assert {name: Path(name).read_text() for name in own | notes} == own | notes
    assert "question 0" in bench.export(format="judge", force=True)[0].read_text()
