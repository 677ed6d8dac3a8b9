"""A project that is moved, copied, cloned, linked or run from above finds its batch, and pays for no run twice."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import MESSAGES, TWO, experiment, text, write

import bench
from bench.experiment.diff import describe_changes
from bench.experiment.schedule import matrix
from bench.experiment.secrets.placeholders import Secrets
from bench.store.batch import Batch
from bench.store.results import find_batch, latest_of
from bench.workflows.status import status
from bench.workflows.support.inputs import follow_file


def move():
    os.chdir(Path.cwd().rename(Path.cwd().with_name("moved")))
    return "experiment.yaml"


def copy():
    os.chdir(shutil.copytree(Path.cwd(), Path.cwd().with_name("copy")))
    return "experiment.yaml"


def clone():
    identity = ["-c", "user.name=x", "-c", "user.email=x@example.com"]
    for words in (["init"], ["add", "-f", "."], [*identity, "commit", "-m", "x"], ["clone", ".", "../clone"]):
        subprocess.run(["git", *words], check=True, capture_output=True)
    os.chdir("../clone")
    return "experiment.yaml"


def link():
    Path("../link").symlink_to(Path.cwd())
    return "../link/experiment.yaml"


def go_up():
    os.chdir("..")
    return "project/experiment.yaml"


def move_and_go_up():
    move()
    os.chdir("..")
    return "moved"


def forget_home(batch):
    """As the first release wrote it."""
    header = json.loads((batch.folder / "batch.json").read_text())
    write({batch.folder / "batch.json": {key: header[key] for key in header.keys() - {"home", "source_digest"}}})


JOURNEYS = [move, copy, clone, link, go_up, move_and_go_up]


def unnamed(**keys):
    return experiment(name=None, agent=MESSAGES, **keys)


@pytest.mark.parametrize("journey", JOURNEYS)
@pytest.mark.parametrize("is_old", [False, True])
def test_the_batch_goes_on_wherever_its_project_is(api, journey, is_old):
    first = bench.run(unnamed(prompts=2), options=bench.Options(max_runs=1))
    if is_old:
        forget_home(first)
    file = journey()

    assert find_batch(file).id == first.id
    assert bench.run(file).id == first.id
    assert len(api.requests) == len(find_batch(file).attempts()) == 2
    assert find_batch(None).folder.samefile(find_batch(first.id).folder)
    assert [(one.id, one.done) for one in status()] == [(first.id, 2)]


def test_a_batch_started_from_above_is_found_from_within_and_after_a_rename(api):
    unnamed()
    first = bench.run(go_up())
    os.chdir("project")
    assert bench.run("experiment.yaml").id == first.id

    assert bench.run(move_and_go_up()).id == first.id
    assert len(api.requests) == 1


def test_a_second_file_of_the_same_name_is_another_experiment(api):
    first = bench.run(experiment(agent=MESSAGES))
    Path("other").mkdir()
    assert bench.run(shutil.copy("experiment.yaml", "other")).id != first.id


def test_the_newest_batch_goes_on_whichever_way_it_was_reached(api):
    bench.run(unnamed())
    newer = bench.run(link(), new=True)
    assert bench.run("experiment.yaml").id == newer.id


@pytest.mark.parametrize("is_old", [False, True])
def test_a_copy_obeys_its_own_file_and_never_the_originals(api, is_old):
    first = bench.run(unnamed(budget_usd=1))
    if is_old:
        forget_home(first)
    shutil.copytree(".", "../copy")
    unnamed(budget_usd=100, metrics={"originals": {"regex": "a"}})
    os.chdir("../copy")
    unnamed(budget_usd=2, metrics={"copys": {"regex": "a"}})

    assert {"originals", "copys"} & set(bench.scores()["metric"]) == {"copys"}
    assert bench.resume().experiment.pacing.budget_usd == 2
    Path("experiment.yaml").unlink()
    assert bench.resume().experiment.pacing.budget_usd == 2


def full_of_paths():
    hook = {"type": "command", "command": "curl -u me:hook-pass-1 localhost"}
    server = {"command": "python", "args": ["server.py"], "env": {"API_KEY": "server-key-1"}}
    write({"server.py": "", "data/x": "", "a/x.md": "A", "b/x.md": "B", "cfg/main.md": "@../a/x.md @../b/x.md"})
    write({"repo/main.py": "", ".mcp.json": {"mcpServers": {"own": server}}})
    variant = {
        "user_claude_md": "cfg/main.md",
        "mcp_servers": {"db": server},
        "settings": {"hooks": {"Stop": [{"hooks": [hook]}]}},
        "agent": {"sandbox": {"read": ["data"]}},
    }
    prompts = [{"input": "x", "workspace": "repo", "files": {".mcp.json": ".mcp.json"}}]
    live = bench.load(experiment(name=None, variants={"v": variant}, prompts=prompts))
    Path("results").mkdir()
    return Batch.create(Path.cwd() / "results", live, matrix(live), simulated=False)


@pytest.mark.parametrize("journey", JOURNEYS)
def test_paths_and_secrets_within_fingerprints_survive_the_journey(journey):
    keys = full_of_paths().full_plan
    live = bench.load(journey())
    assert matrix(live) == keys

    batch = latest_of(live.name, live.source, simulated=False)
    batch.freeze(live, keys)
    os.chdir(batch.folder.parents[1].resolve().rename(batch.folder.parents[2] / "once more"))
    assert matrix(bench.load("experiment.yaml")) == keys

    Path("server.py").rename("other.py")
    write({"experiment.yaml": Path("experiment.yaml").read_text().replace("server.py", "other.py")})
    assert matrix(bench.load("experiment.yaml")) != keys


def test_the_frozen_inputs_of_a_copy_lead_to_its_own_files():
    original, keys = Path.cwd(), full_of_paths().full_plan
    copy()
    write({"experiment.yaml": Path("experiment.yaml").read_text().replace("server-key-1", "server-key-2")})
    follow_file(batch := find_batch(None))
    frozen, here = batch.experiment, Path.cwd()
    variant = frozen.variants["v"]

    assert matrix(frozen) == keys
    assert Secrets(frozen).reveal(variant.mcp_servers)["db"]["env"] == {"API_KEY": "server-key-2"}
    assert variant.mcp_servers["db"]["args"] == [f"{here}/server.py"]
    assert variant.agent.sandbox.read == [f"{here}/data"]
    assert [workspace.origin for workspace in frozen.workspaces.values()] == [f"{here}/repo"]
    assert {f"{here}/repo", f"{original}/repo"} <= set(frozen.private_paths)


def test_editing_a_servers_script_changes_the_variant_and_a_new_batch_then_goes_on():
    first = full_of_paths()
    write({"server.py": "edited"})
    live = bench.load("experiment.yaml")
    assert "server's script changed" in describe_changes(first.experiment, live, first.plan)
    assert matrix(live) != first.plan

    second = Batch.create(first.folder.parent, live, matrix(live), simulated=False)
    assert matrix(bench.load(move())) == second.plan


def test_an_ablation_that_is_named_after_its_folder_goes_on_after_a_move():
    shutil.copytree(Path(__file__).with_name("format-1-full"), ".", dirs_exist_ok=True)
    [folder] = Path("results").glob("rules-*")
    header = json.loads((folder / "batch.json").read_text()) | {"source": "/gone/rules/experiment.yaml"}
    write({folder / "batch.json": header})
    file = Path("rules.yaml").rename("experiment.yaml").absolute()

    assert latest_of("project-screening", str(file), simulated=True).id == folder.name
    assert latest_of("project", str(file), simulated=True) is None


def test_a_batch_with_no_runs_survives_git_and_its_line_ends(api):
    write({"~/.gitconfig": "[core]\nautocrlf = true\n"})
    live = bench.load(experiment(agent=MESSAGES, variants=TWO | {"long": {"user_claude_md": text("One.\nTwo.\n")}}))
    Path("results").mkdir()
    Batch.create(Path.cwd() / "results", live, matrix(live), simulated=False)
    clone()

    assert not (find_batch(None).folder / "runs").exists()
    assert len(list(bench.resume().runs())) == 3
    assert any("One.\\nTwo." in request.text for request in api.requests)
