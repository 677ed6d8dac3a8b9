"""Reading a batch that someone else made runs none of its code, and reaches nothing outside it."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import MESSAGES, Heard, cli, experiment, write

import bench
from bench.agents.host.write_files import remove
from bench.store.results import find_batch
from bench.web.state.batch_cache import BatchCache
from bench.workflows.status import status


@pytest.fixture
def marker(home):
    return home / "it ran"


def with_metric(marker, value=7, **keys):
    write({"metrics.py": f"open({str(marker)!r}, 'w').close()\ndef size(run):\n    return {value}\n"})
    return experiment(agent=MESSAGES, metrics={"size": {"python": "metrics.py:size"}}, **keys)


def sizes(batch=None):
    table = bench.scores(batch)
    return list(table.loc[table["metric"] == "size", "value"])


def receive(folder):
    """Leave this project for an empty one, and take only the batch along."""
    Path("../mine/results").mkdir(parents=True)
    os.chdir("../mine")
    return shutil.copytree(folder, Path.cwd() / "results" / folder.name)


def edit(file, change):
    data = json.loads(file.read_text())
    change(data)
    write({file: data})


def test_every_reader_shows_stored_values_and_runs_no_python(api, marker):
    assert cli("run", with_metric(marker)).returncode == 0
    marker.unlink()
    theirs = find_batch(None).folder
    view = BatchCache().view(receive(theirs).name)

    view.follow_file()
    assert [view.scorer().scores(run).values["size"] for run in view.batch.runs()] == [7]
    assert sizes() == sizes(theirs) == [7]
    assert bench.report().summary.variants[0].means["size"] == 7
    assert bench.export(output="scores.csv")
    assert bench.dashboard().is_file()
    assert [one.done for one in status()] == [1]
    assert not marker.exists()


def test_without_stored_values_they_are_missing_and_the_report_says_how_to_get_them(api, marker):
    theirs = bench.run(with_metric(marker, primary="size")).folder
    (theirs / "python-values.jsonl").unlink()
    marker.unlink()
    Path("../downloads").mkdir()
    shutil.copytree(".", "../downloads/project")
    os.chdir("../downloads")
    report = bench.report(f"project/results/{theirs.name}", observer=(heard := Heard()))

    assert report.summary.variants[0].means["size"] is None
    assert report.summary.interim
    assert any("no stored value for size" in note and "bench report" in note for note in report.summary.notes)
    assert "If you trust that file, name it" in heard
    assert not marker.exists()

    assert sizes("project/experiment.yaml") == [7]


def test_an_experiment_file_inside_a_batch_is_not_the_projects(api, marker):
    theirs = bench.run(with_metric(marker)).folder
    (theirs / "python-values.jsonl").unlink()
    marker.unlink()
    for name in ("experiment.yaml", "metrics.py"):
        shutil.copy(name, theirs)
    edit(theirs / "batch.json", lambda header: header["home"].update(file=f"results/{theirs.name}/experiment.yaml"))
    receive(theirs)

    assert sizes() == []
    assert not marker.exists()


def test_ones_own_metric_follows_its_file_also_from_above_and_for_an_earlier_batch(api, marker):
    earlier = bench.run(with_metric(marker)).folder
    newer = bench.run("experiment.yaml", new=True).folder
    assert sizes(earlier) == [7]

    with_metric(marker, value=8)
    os.chdir("..")
    assert (sizes(earlier), sizes(newer)) == ([7], [8])


def kept_batch_that_lacks_its_checks():
    shutil.copytree(Path(__file__).with_name("format-1"), ".", dirs_exist_ok=True)
    (find_batch(None).folder / "checks.jsonl").unlink()
    return find_batch(None).folder


@pytest.mark.parametrize("has_file", [True, False])
def test_checks_that_would_run_a_batchs_own_setup_are_not_made(marker, has_file):
    folder = kept_batch_that_lacks_its_checks()
    edit(folder / "inputs.json", lambda inputs: inputs["experiment"]["variants"]["plain"].update(setup=f">'{marker}'"))
    if not has_file:
        Path("experiment.yaml").unlink()
    bench.export(output="scores.csv", observer=(heard := Heard()))

    assert f"make them with `bench resume results/{folder.name}`" in heard
    assert list(find_batch(None).check_results) == []
    assert not marker.exists()


def test_checks_are_made_for_a_copied_batch_that_is_what_the_projects_file_says():
    kept_batch_that_lacks_its_checks()
    bench.scores()
    assert [result.passed for result in find_batch(None).check_results] == [True, True]


@pytest.mark.parametrize("name", [".tally.json", "looks.jsonl", "blobs"])
def test_a_link_in_a_batch_is_refused(home, name):
    folder = kept_batch_that_lacks_its_checks()
    write({"~/notes": "mine"})
    remove(folder / name)
    (folder / name).symlink_to(home / "notes")

    with pytest.raises(bench.InputError, match="is a link"):
        bench.report()
    assert [one.state for one in status()] == ["unreadable"]
    assert (home / "notes").read_text() == "mine"


def test_a_path_that_leads_out_of_a_batch_or_a_workspace_is_damage():
    folder = kept_batch_that_lacks_its_checks()
    file = [next((folder / "blobs").iterdir()).name, "file"]
    edit(next((folder / "runs").iterdir()), lambda run: run.update(changes={"../../escaped": file}))
    assert len(list(find_batch(None).runs())) == 3
    with pytest.raises(bench.InputError, match="is missing"):
        find_batch(None).experiment.contents.read("../batch.json")

    edit(folder / "inputs.json", lambda inputs: inputs["experiment"]["prompts"]["one"].update(files={"/x": file}))
    with pytest.raises(bench.InputError, match="leads out of its folder"):
        bench.report()
