import gc
import multiprocessing.util
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import KEY, Api

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
gc.set_threshold(200_000)  # as the command does: the libraries' objects never die, and searching them is slow
multiprocessing.util.get_temp_dir()  # for the fork server's socket: made now, since each test removes its own TMPDIR


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path, tmp_path_factory):
    """Every test gets an empty home and project folder, no Claude variables, and no way out but loopback."""
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "CLAUDE", "OPENAI_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or every process would compile bench afresh
    for name in ("home", "project"):
        (tmp_path / name).mkdir()
    scratch = Path(tempfile.mkdtemp(prefix="t", dir="/tmp")).resolve()
    environment = {
        "HOME": tmp_path / "home",
        "TMPDIR": scratch,
        "PATH": f"{sys.base_prefix}/bin:{os.environ['PATH']}",  # a version manager's python3 is slow to start
        "MPLCONFIGDIR": tmp_path_factory.getbasetemp() / "matplotlib",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1,
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), "http://127.0.0.1:1"),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr("bench.store.disk.RESERVE_BYTES", 1 << 20)  # each of hundreds of batches writes this much
    monkeypatch.chdir(tmp_path / "project")
    yield tmp_path / "home"
    shutil.rmtree(scratch, ignore_errors=True)  # a watcher may still be clearing up


@pytest.fixture
def api(monkeypatch):
    with Api() as endpoint:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", endpoint.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        yield endpoint
        endpoint.closing.set()


@pytest.fixture
def subscription(api, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up-token-0123456789")
    return api


@pytest.fixture
def quick_backoff(monkeypatch):
    monkeypatch.setattr("bench.running.pool.backoff.FIRST_DELAY", 0.01)
    monkeypatch.setattr("bench.running.pool.pool.POLL_SECONDS", 0.01)
