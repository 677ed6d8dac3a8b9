import stat
from pathlib import Path

from support import wait_for, write

from bench.web.open_browser import open_in_browser


def test_the_browsers_arguments_dont_hold_the_token(monkeypatch):
    write({"browser": '#!/bin/sh\nprintf %s "$1" > seen.partial && mv seen.partial seen\n'})
    Path("browser").chmod(0o755)
    monkeypatch.setenv("BROWSER", str(Path("browser").absolute()))
    monkeypatch.setattr("webbrowser._tryorder", None)  # or it would keep the browsers that it found earlier
    open_in_browser("http://127.0.0.1:3847/made-up-token/")
    wait_for(Path("seen").exists)

    argument = Path("seen").read_text()
    page = Path(argument.removeprefix("file://"))
    assert "made-up-token" not in argument
    assert "url=http://127.0.0.1:3847/made-up-token/" in page.read_text()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
