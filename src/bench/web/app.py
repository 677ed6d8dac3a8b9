"""The app's addresses, and serving them on loopback."""

import secrets
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount, Route

from bench.errors import InputError
from bench.web import calibrate, editing, home, launch, live, runs
from bench.web.auth import RequireToken
from bench.web.request import PageRequest, endpoint
from bench.web.state.batch_cache import BatchCache


def _script(request: PageRequest) -> Response:
    return Response(Path(__file__).with_name("app.js").read_bytes(), media_type="text/javascript")


PAGES = {
    "GET /": home.home,
    "GET /app.js": _script,
    "POST /new": home.create,
    "POST /demo": home.demo,
    "GET /edit": editing.show,
    "POST /edit": editing.submit,
    "POST /plan": launch.plan,
    "POST /start": launch.start,
    "GET /batches/{id}": live.page,
    "GET /batches/{id}/events": live.events,
    "GET /batches/{id}/verdict": home.verdict,
    "POST /batches/{id}/stop": launch.stop,
    "POST /batches/{id}/resume": launch.resume,
    "POST /batches/{id}/judge": launch.judge,
    "GET /batches/{id}/runs": runs.runs,
    "GET /batches/{id}/run": runs.run,
    "GET /batches/{id}/prompt": runs.prompt,
    "GET /batches/{id}/report": runs.report,
    "GET /batches/{id}/rank": calibrate.pair,
    "POST /batches/{id}/rank": calibrate.choose,
    "GET /batches/{id}/agreement": calibrate.agreement,
}


def serve(port: int, log_level: str, on_ready: Callable[[str], None]) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"can't listen on port {port}: {cause}. Choose another with --port.") from None
    port = listener.getsockname()[1]
    token = secrets.token_urlsafe(24)
    routes = []
    for name, page in PAGES.items():
        method, path = name.split()
        routes.append(Route(path, endpoint(page), methods=[method]))
    app = Starlette(routes=[Mount(f"/{token}", routes=routes)])
    config = uvicorn.Config(
        RequireToken(app, token, port),
        log_level=log_level,
        access_log=False,  # every path holds the token
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=3,
    )
    app.state.batches = BatchCache()
    app.state.root = f"/{token}"
    on_ready(f"http://127.0.0.1:{port}/{token}/")
    uvicorn.Server(config).run([listener])
