"""Real processes for bench and Dask, forked from one that has imported the libraries already.

Importing them takes up to three seconds, which for every process would be half of the suite's time.
"""

import gc
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from subprocess import PIPE

LIBRARIES = ["anthropic", "claude_agent_sdk", "distributed", "jinja2", "matplotlib.figure", "pandas", "scipy.stats"]
OWN = ["bench.cli", "bench.workflows.run", "bench.workflows.report", "bench.workflows.judge", "bench.web.app"]
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload([*LIBRARIES, *OWN, "pytest"])


class Forked:
    """Like subprocess.Popen for `python -m module`, in text mode and a session of its own."""

    def __init__(self, module, arguments, *, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=os.environ, cwd="."):
        self.stdin, their_input = _connect(stdin, "w")
        self.stdout, their_output = _connect(stdout, "r")
        self.stderr, their_errors = _connect(stderr, "r")
        theirs = [their_input, their_output, their_errors]
        self._process = CONTEXT.Process(target=_main, args=(module, arguments, dict(env), cwd, theirs))
        self._process.start()
        self.pid = self._process.pid
        for connection in theirs:
            connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for file in filter(None, (self.stdin, self.stdout, self.stderr)):
            file.close()
        self.wait()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.pid, timeout)
        return self.returncode

    def communicate(self, input="", timeout=200):
        if self.stdin and not self.stdin.closed:
            with suppress(BrokenPipeError), self.stdin:
                self.stdin.write(input)
        readers = ThreadPoolExecutor(2)
        texts = [file and readers.submit(file.read) for file in (self.stdout, self.stderr)]
        readers.shutdown(wait=False)
        try:
            self.wait(timeout)
        finally:
            self.kill()
        return tuple(text and text.result(timeout) for text in texts)

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _connect(wanted, mode):
    """Return this process's end as a file, if there is one, and the other's in a form that can be sent."""
    if wanted != PIPE:
        return None, Connection(os.dup(wanted if isinstance(wanted, int) else wanted.fileno()))
    reading, writing = os.pipe()
    ours, theirs = (reading, writing) if mode == "r" else (writing, reading)
    return os.fdopen(ours, mode), Connection(theirs)


def _main(module, arguments, env, cwd, streams):
    os.setsid()
    gc.freeze()  # or collecting would copy every page that is shared with the server
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    for descriptor, connection in enumerate(streams):
        os.dup2(connection.fileno(), descriptor)
        connection.close()
    sys.stdin = os.fdopen(0)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__")
