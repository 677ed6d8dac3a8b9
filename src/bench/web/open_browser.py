"""Opening the app in a browser without showing its token, since anyone on a machine can read a program's arguments."""

import atexit
import html
import os
import tempfile
import webbrowser
from pathlib import Path
from threading import Thread


def open_in_browser(address: str) -> None:
    """Open a page that only the user can read, and that leads on to the address."""
    descriptor, name = tempfile.mkstemp(prefix="bench-", suffix=".html")
    atexit.register(Path(name).unlink, missing_ok=True)
    with os.fdopen(descriptor, "w") as page:
        page.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(address)}">')
    # In a thread, since a browser in a terminal would hold the server up.
    Thread(target=webbrowser.open, args=[Path(name).as_uri()], daemon=True).start()
