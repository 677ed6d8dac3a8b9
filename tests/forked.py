"""bench's command line in a process of its own, forked from one that has imported the libraries already.

Importing them takes up to three seconds, which for every command would be a third of the suite's time.
"""

import multiprocessing
import multiprocessing.util
import os
import sys
import tempfile
from pathlib import Path

LIBRARIES = ["anthropic", "claude_agent_sdk", "jinja2", "matplotlib.figure", "pandas", "scipy.stats", "typer"]
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(LIBRARIES)
multiprocessing.util.get_temp_dir()  # for the server's socket: made now, since each test removes its own TMPDIR


def run(arguments, env, seconds):
    """Return the exit status, the standard output and the standard error."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        outputs = [Path(folder, "out"), Path(folder, "err")]
        process = CONTEXT.Process(target=_main, args=(arguments, dict(env), outputs))
        process.start()
        process.join(seconds)
        process.kill()
        assert process.exitcode is not None, f"bench {arguments} didn't end"
        return process.exitcode, *(path.read_text() for path in outputs)


def _main(arguments, env, outputs):
    os.setsid()
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["bench", *arguments]
    from bench.cli import main

    main()
