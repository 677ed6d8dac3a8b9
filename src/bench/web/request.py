"""One request, as the pages see it."""

import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from jinja2 import Environment
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from bench.content.files import MB
from bench.errors import BenchError, InputError
from bench.reporting.html import templates
from bench.web.state.batch_cache import BatchCache, CachedBatch
from bench.web.state.project import inside_project, is_experiment

LARGEST_FORM = 64 * MB


class PageRequest:
    """A request's query and form values, with ways to answer it."""

    def __init__(self, http: Request, form: dict[str, str]) -> None:
        self.http = http
        self.values = dict(http.query_params) | form
        self.batches: BatchCache = http.app.state.batches
        self.root: str = http.app.state.root

    def get(self, name: str) -> str:
        return self.values.get(name, "").replace("\r\n", "\n")

    def number(self, name: str) -> int:
        whole = re.fullmatch(r"(\d{0,9})(\.0*)?", self.get(name).strip())
        if not whole:
            raise InputError(f"{self.get(name)!r} isn't a whole number. Write it like 20.")
        return int(whole[1] or 0)

    def experiment_file(self) -> Path:
        file = inside_project(self.get("file"))
        if not is_experiment(file):
            raise InputError(f"{self.get('file')!r} isn't an experiment's file.")
        return file

    @contextmanager
    def batch(self) -> Iterator[CachedBatch]:
        """Hold the batch that the address names, locked against other requests."""
        cached = self.batches.view(self.http.path_params["id"])
        with cached.lock:
            cached.follow_file()
            yield cached

    def url(self, *parts: str, **query: object) -> str:
        given = {key: value for key, value in query.items() if value}
        path = "/".join(quote(part, safe="") for part in parts)
        return f"{self.root}/{path}?{urlencode(given)}" if given else f"{self.root}/{path}"

    def html(self, template: str, **values: Any) -> str:
        return _templates().get_template(template).render(url=self.url, **values)

    def page(self, template: str, status_code: int = 200, /, **values: Any) -> Response:
        return HTMLResponse(self.html(template, **values).encode(errors="replace"), status_code)

    def go_to(self, *parts: str, **query: object) -> Response:
        return RedirectResponse(self.url(*parts, **query), 303)


def endpoint(page: Callable[[PageRequest], Response]) -> Callable[[Request], Awaitable[Response]]:
    """Wrap a page, which is a plain function, so that it is called in a thread and its errors are shown."""

    async def answer(http: Request) -> Response:
        body = bytearray()
        async for chunk in http.stream():
            body += chunk
            if len(body) > LARGEST_FORM:
                message = "That is too much text for one form."
                return PageRequest(http, {}).page("refusal.html", 413, message=message, typed=[])
        form = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
        request = PageRequest(http, form)
        try:
            return await run_in_threadpool(page, request)
        except (BenchError, OSError) as error:
            typed = [text for key, text in request.values.items() if key.startswith("text:") and text]
            return request.page("refusal.html", 400, message=str(error), typed=typed)

    return answer


@cache
def _templates() -> Environment:
    return templates("bench.web")
