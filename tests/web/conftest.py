import urllib.error
import urllib.request
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
from playwright.sync_api import sync_playwright
from support import find_chromium, start


class Server:
    def __init__(self, process):
        self.process, self.url = process, process.stdout.readline().strip()
        self.origin = self.url.rsplit("/", 2)[0]

    def fetch(self, path, form=None, **headers):
        """The status and the text, after any redirect."""
        data = None if form is None else urlencode(form).encode()
        request = urllib.request.Request(path if "://" in path else self.url + path, data, headers)
        try:
            with urllib.request.urlopen(request, timeout=60) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()


@pytest.fixture
def serve(api):
    with ExitStack() as stack:

        def started():
            process = stack.enter_context(start("serve", "--port=0", "--no-open"))
            stack.callback(lambda: errors.append(process.communicate()[1]))
            stack.callback(process.terminate)
            return Server(process)

        errors = []
        yield started
    assert "Traceback" not in "".join(errors), errors


@pytest.fixture
def page():
    """In the end, it must have asked for nothing from elsewhere, and run into no error."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=["--disable-background-networking"])
        page, problems = browser.new_page(), []
        page.set_default_timeout(30_000)
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or problems.append(request.url))
        page.on("pageerror", problems.append)
        page.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
        yield page
    assert problems == []
