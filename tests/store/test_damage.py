"""Damage to a batch is noticed, and a full disk costs no transcript."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import MESSAGES, TWO, experiment, need_sandbox

import bench
from bench.errors import Damaged
from bench.workflows.status import status


@pytest.mark.parametrize("damage", [lambda blob: blob.write_bytes(b""), Path.unlink], ids=["emptied", "gone"])
def test_a_damaged_blob_is_never_read_and_the_next_run_restores_it(api, damage):
    batch = bench.run(experiment(agent=MESSAGES, variants=TWO))
    [blob] = (batch.folder / "blobs").iterdir()
    damage(blob)

    with pytest.raises(Damaged, match=blob.name):
        batch.experiment.contents.read(blob.name)
    assert bench.run("experiment.yaml").experiment.contents.read(blob.name) == b"Be brief."


def test_a_truncated_run_shows_in_the_status_and_stops_an_export(api):
    batch = bench.run(experiment(agent=MESSAGES, prompts=2))
    assert [(entry.state, entry.done) for entry in status()] == [("finished", 2)]
    file = next((batch.folder / "runs").iterdir())
    file.write_bytes(file.read_bytes()[:-1])

    [entry] = status()
    assert (entry.state, entry.done, entry.next_step.split()[1]) == ("unfinished, 1 run file damaged", 1, "resume")
    with pytest.raises(Damaged, match=file.name):
        bench.export(output="scores.csv")
    assert not Path("scores.csv").exists()

    bench.resume()
    assert len(bench.export(output="scores.csv")[0].read_text().splitlines()) == 3


SAVE_ON_A_SMALL_DISK = """
import json, os, pathlib
from bench.content.files import BlobRef, digest_of
from bench.store.batch import Batch
from bench.store.disk import Reserve
from bench.store.records import Run, Turn

batch, kept = Batch(pathlib.Path("disk")), {}
for name in ("runs", "blobs"):
    (batch.folder / name).mkdir()
with (reserve := Reserve(batch.folder)).held():
    for key, sizes in {"fits": [600_000], "too-large": [200_000, 900_000]}.items():
        blobs = {digest_of(data): data for data in map(os.urandom, sizes)}
        labels = dict(id=key, key=key, variant="v", prompt="p", sample=1, simulated=False, started=0)
        run = Run(**labels, turns=[Turn(prompt="paid for")], changes={name: BlobRef(name) for name in blobs})
        reserve.write(lambda: batch.save_run(run, blobs))
        saved = batch.read_run(key)
        kept[key] = saved.turns[0].prompt, saved.changes and len(saved.changes), saved.notes
print(json.dumps([kept, len(os.listdir("disk/blobs")), reserve.is_spent]))
"""


def test_on_a_full_disk_a_run_keeps_its_transcript_without_its_files():
    need_sandbox()
    Path("disk").mkdir()
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "1000000", "--tmpfs", Path("disk").absolute()]
    printed = subprocess.check_output([*small_disk, sys.executable, "-c", SAVE_ON_A_SMALL_DISK])

    note = "the disk was full, so the run's files weren't kept"
    assert json.loads(printed) == [{"fits": ["paid for", 1, []], "too-large": ["paid for", None, [note]]}, 1, True]
