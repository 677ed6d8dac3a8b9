"""What the benchmarks share: an empty home and project, and an endpoint on loopback that spends nothing."""

import json
import os
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

BENCH = str(Path(sys.executable).with_name("bench"))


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
        "agent": {"model": "claude-sonnet-5"},
        "variants": {f"v{n}": {"user_claude_md": {"text": f"Be brief. VARIANT-{n}"}} for n in range(variants)},
        "prompts": [{"id": f"p{n}", "input": f"Explain PROMPT-{n}."} for n in range(prompts)],
        "primary": "words_per_turn",
    }
    Path(f"{name}.json").write_text(json.dumps(spec | keys))
    return f"{name}.json"
