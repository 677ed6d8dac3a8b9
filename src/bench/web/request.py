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
    def __init__(self, request: Request, form: dict[str, str]) -> None:
        self.request, self.values = request, dict(request.query_params) | form
        self.library: BatchCache = request.app.state.library
        self.root: str = request.app.state.root

    def get(self, name: str) -> str:
        return self.values.get(name, "").replace("\r\n", "\n")

    def number(self, name: str) -> int:
        if not (whole := re.fullmatch(r"(\d{0,9})(\.0*)?", self.get(name).strip())):
            raise InputError(f"{self.get(name)!r} isn't a whole number. Write it like 20.")
        return int(whole[1] or 0)

    def experiment_file(self) -> Path:
        if not is_experiment(file := inside_project(self.get("file"))):
            raise InputError(f"{self.get('file')!r} isn't an experiment's file.")
        return file

    @contextmanager
    def batch(self) -> Iterator[CachedBatch]:
        view = self.library.view(self.request.path_params["id"])
        with view.lock:
            view.follow_file()
            yield view

    def url(self, *parts: str, **query: object) -> str:
        given = {key: value for key, value in query.items() if value}
        return f"{self.root}/{'/'.join(quote(part, safe='') for part in parts)}" + f"?{urlencode(given)}" * bool(given)

    def html(self, template: str, **values: Any) -> str:
        return _templates().get_template(template).render(url=self.url, **values)

    def page(self, template: str, status_code: int = 200, /, **values: Any) -> Response:
        return HTMLResponse(self.html(template, **values).encode(errors="replace"), status_code)

    def go_to(self, *parts: str, **query: object) -> Response:
        return RedirectResponse(self.url(*parts, **query), 303)


def endpoint(page: Callable[[PageRequest], Response]) -> Callable[[Request], Awaitable[Response]]:
    """Pages are plain functions, each called in a thread."""

    async def answer(request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > LARGEST_FORM:
                return PageRequest(request, {}).page(
                    "refusal.html", 413, message="That is too much text for one form.", typed=[]
                )
        visit = PageRequest(request, dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True)))
        try:
            return await run_in_threadpool(page, visit)
        except (BenchError, OSError) as error:
            return visit.page(
                "refusal.html",
                400,
                message=str(error),
                typed=[text for key, text in visit.values.items() if key.startswith("text:") and text],
            )

    return answer


@cache
def _templates() -> Environment:
    return templates("bench.web")
