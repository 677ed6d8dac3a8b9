"""What the benchmarks share: an empty home and project, and an endpoint on loopback that spends nothing."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

BENCH = str(Path(sys.executable).with_name("bench"))
MODEL = "claude-sonnet-5"
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
STOPWATCH = """
import os, sys, time
start = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(status, time.perf_counter() - start, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10))
"""


def timed(*command):
    """Seconds and peak megabytes."""
    done = subprocess.run([sys.executable, "-ISc", STOPWATCH, *command], stdin=subprocess.DEVNULL, capture_output=True)
    status, seconds, megabytes = map(float, done.stdout.split())
    assert status == 0, done.stderr.decode()[-2000:]
    return seconds, megabytes


@contextmanager
def rig(endpoint):
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as root, endpoint:
        for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "CLAUDE"))]:
            del os.environ[name]
        for name in ("home", "project", "tmp"):
            Path(root, name).mkdir()
        os.environ.update(
            HOME=f"{root}/home",
            TMPDIR=f"{root}/tmp",
            ANTHROPIC_BASE_URL=endpoint.url,
            ANTHROPIC_API_KEY="sk-ant-simulated",
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
            NO_PROXY="127.0.0.1",
            PROMPTFOO_DISABLE_TELEMETRY="1",
            PROMPTFOO_DISABLE_UPDATE="1",
        )
        try:
            with chdir(f"{root}/project"):
                yield Path(root)
        finally:
            os.environ.clear()
            os.environ.update(before)


def write_experiment(name, prompts, variants, **keys):
    """Each variant's CLAUDE.md and each prompt says which it is, so that an endpoint can tell the runs apart."""
    spec = {
        "agent": {"model": MODEL},
        "variants": {f"v{n}": {"user_claude_md": {"text": f"Be brief. VARIANT-{n}"}} for n in range(variants)},
        "prompts": [{"id": f"p{n}", "input": f"Explain PROMPT-{n}."} for n in range(prompts)],
        "primary": "words_per_turn",
    }
    Path(f"{name}.json").write_text(json.dumps(spec | keys))
    return f"{name}.json"
