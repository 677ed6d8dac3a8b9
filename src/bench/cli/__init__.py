"""The command line: parse, call, show."""

import gc
import io
import sys

from bench.cli.commands import app
from bench.errors import BenchError
from bench.text import printable


def main() -> None:
    # Importing the libraries makes a million objects that never die. Searching them for cycles, then and at exit,
    # would cost every command half a second.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # on a terminal that lacks "−"
    try:
        app(prog_name="bench")
    except (BenchError, OSError) as error:
        print(f"bench: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, BenchError) else 2)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()
