"""Continuing, extending and refusing to mix."""

import json
import shutil
from pathlib import Path

import pytest
from support import MESSAGES, TWO, Heard, contents, error, experiment, text, write

import bench
from bench.experiment.schedule import matrix
from bench.store.results import find_batch

BASE = {"agent": MESSAGES, "variants": {"live": {"user_claude_md": "~/.claude/CLAUDE.md"}, "none": {}}, "prompts": 3}


@pytest.fixture(autouse=True)
def live_file(home):
    write({"~/.claude/CLAUDE.md": "ORIGINAL"})


def test_a_finished_batch_calls_nothing_and_needs_no_credential(api, monkeypatch):
    batch = bench.run(experiment(**BASE))
    before = contents(batch.folder / "runs")
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    assert bench.run("experiment.yaml").id == batch.id
    assert len(api.requests) == len(before) == 6
    assert contents(batch.folder / "runs") == before


@pytest.mark.parametrize(
    ("change", "added"),
    [
        ({"prompts": 4}, 2),
        ({"samples": 2}, 6),
        ({"variants": BASE["variants"] | {"new": {"claude_md": text("x")}}}, 3),
        ({"judge": {"model": "other"}, "metrics": {"m": {"regex": "x"}}, "setpoints": {"m": 1}, "seed": 9}, 0),
        ({"agent": MESSAGES | {"price": {"input": 1, "output": 1}}, "budget_usd": 5}, 0),
    ],
)
def test_growing_or_rescoring_repeats_nothing(api, change, added):
    first = bench.run(experiment(**BASE))

    assert bench.run(experiment(**BASE | change)).id == first.id
    assert len(api.requests) == 6 + added


def test_a_change_to_finished_runs_is_named_and_refused(api):
    changes = {
        "agent.model changed in the variant 'live'": {"agent": MESSAGES | {"model": "other"}},
        "input changed in the prompt 'p0'": {"prompts": [{"id": f"p{n}", "input": "new"} for n in range(3)]},
        "limits changed in the prompt": {"limits": {"minutes": 1}},
        "the variant 'live' is gone": {"variants": {"none": {}}},
        "the prompt 'p2' is gone": {"prompts": 2},
    }
    bench.run(experiment(**BASE))
    for named, change in changes.items():
        with pytest.raises(bench.InputError, match=f"{named}.*bench resume.*--new"):
            bench.run(experiment(**BASE | change))

    assert len(api.requests) == 6


def test_after_the_live_file_changes_resume_uses_the_frozen_one_and_new_the_live_one(api):
    batch = bench.run(experiment(**BASE), options=bench.Options(max_runs=2))
    write({"~/.claude/CLAUDE.md": "EDITED"})
    with pytest.raises(bench.InputError, match=r"user CLAUDE\.md changed in the variant 'live'"):
        bench.run("experiment.yaml")

    write({"experiment.yaml": "broken: ["})
    bench.resume()
    assert [request["system"] for request in api.requests if "system" in request] == ["ORIGINAL"] * 3
    assert bench.run(experiment(**BASE), new=True).id != batch.id
    assert [request["system"] for request in api.requests[6:] if "system" in request] == ["EDITED"] * 3


def test_a_mistake_that_made_no_run_can_simply_be_fixed(api):
    api.script = lambda request: error(404) if request["model"] == "typo" else None
    with pytest.raises(bench.Stopped, match="the model is unknown"):
        bench.run(experiment(agent=MESSAGES | {"model": "typo"}))

    assert len(list(bench.run(experiment(agent=MESSAGES)).runs())) == 1


def test_rehearsals_and_real_batches_never_mix(api):
    rehearsal = bench.run(experiment(**BASE), rehearse=True, options=bench.Options(max_runs=1))
    real = bench.run("experiment.yaml")
    bench.resume(rehearsal)

    assert len(api.requests) == 6
    assert ({run.simulated for run in rehearsal.runs()}, {run.simulated for run in real.runs()}) == ({True}, {False})
    assert bench.scores(rehearsal)["simulated"].all()


def test_a_moved_project_continues_but_a_namesake_is_another_experiment(api, monkeypatch, tmp_path):
    batch = bench.run(experiment(**BASE))
    monkeypatch.chdir(shutil.move(Path.cwd(), tmp_path / "moved"))
    assert bench.run("experiment.yaml").id == batch.id

    shutil.copy("experiment.yaml", "copy.yaml")
    assert bench.run("copy.yaml").id != batch.id


def test_damaged_runs_are_set_aside_reported_and_run_again(api):
    damages = [b"", b'{"format": 1, "id"', b"\0" * 100, b"[]"]
    batch = bench.judge(bench.run(experiment(**BASE)))
    for planned, damage in zip(batch.plan, damages, strict=False):
        batch.run_path(planned.key).write_bytes(damage)
    assert "can't be read" in bench.report().summary.notes[0]

    heard = Heard()
    bench.run("experiment.yaml", observer=heard)
    assert "Set aside 4 damaged run files" in heard
    assert sorted(contents(batch.folder / "damaged").values()) == sorted(damages)
    judge = bench.report().summary.judge
    assert (judge.scored, judge.unjudged) == (2, 4)


def test_a_newer_format_is_refused_not_taken_for_damage(api):
    batch = bench.run(experiment(**BASE))
    path = batch.run_path(batch.plan[0].key)
    assert json.loads(path.read_text())["format"] == 1
    path.write_text('{"format": 2}')

    with pytest.raises(bench.InputError, match="from a newer bench"):
        bench.run("experiment.yaml")


def test_a_line_cut_short_by_a_crash_costs_only_itself(api):
    batch = bench.run(experiment(**BASE))
    batch.judgements.path.write_text('{"format":1,"run":"ab')

    assert len(list(bench.judge(batch).judgements)) == 30


def test_an_invocation_can_be_bounded_by_metadata_and_time(api):
    prompts = [{"input": name, "metadata": {"category": name[:2]}} for name in ("ui one", "ui two", "db one")]
    path = experiment(agent=MESSAGES, variants=TWO, prompts=prompts)
    with pytest.raises(bench.InputError, match="Did you mean 'category'"):
        bench.run(path, options=bench.Options(where={"categry": "ui"}))
    bench.run(path, options=bench.Options(where={"category": "UI"}))
    with pytest.raises(bench.Stopped, match="--until"):
        bench.run(path, options=bench.Options(until=1))

    assert sorted(request.prompt for request in api.requests) == ["ui one", "ui one", "ui two", "ui two"]


def test_it_works_inside_a_running_event_loop_as_in_a_notebook(api):
    import asyncio

    async def cell():
        return bench.run(bench.load(experiment(**BASE)))

    assert len(list(asyncio.run(cell()).runs())) == 6


@pytest.mark.parametrize("limits", [{}, {"minutes": 10}, {"minutes": 2, "max_turns": 3}])
def test_freezing_changes_no_fingerprint(api, limits):
    agent = MESSAGES | {"thinking": 2048, "max_tokens": 4096, "sandbox": {"network": "example.com"}}
    batch = find_batch(bench.run(experiment(agent=agent, variants=TWO, limits=limits)))

    assert matrix(batch.experiment) == batch.plan
