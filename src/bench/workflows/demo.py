"""`bench demo`: a bundled experiment, run and judged against a simulated model."""

import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from bench.progress import Observer
from bench.store.batch import Batch
from bench.workflows.judge import judge
from bench.workflows.run import run
from bench.workflows.support.starters import STYLE_ABLATION


def rehearse_demo(observer: Observer) -> Batch:
    with _without_users_configuration():
        batch = run(STYLE_ABLATION, new=True, rehearse=True, observer=observer)
        return judge(batch, observer=observer)


@contextmanager
def _without_users_configuration() -> Iterator[None]:
    """Switch to an empty home folder, and hide the user's Claude variables."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as home:
        for name in before:
            if name.startswith(("ANTHROPIC_", "CLAUDE")):
                del os.environ[name]
        os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)
