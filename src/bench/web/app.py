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


def _script(visit: PageRequest) -> Response:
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
        callbacks = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"can't listen on port {port}: {str(error.strerror).partition(' (')[0]}. Choose another with --port."
        ) from None
    port, token = callbacks.getsockname()[1], secrets.token_urlsafe(24)
    routes = [Route(name.split()[1], endpoint(page), methods=name.split()[:1]) for name, page in PAGES.items()]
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
    app.state.library, app.state.root = BatchCache(), f"/{token}"
    on_ready(f"http://127.0.0.1:{port}/{token}/")
    uvicorn.Server(config).run([callbacks])
