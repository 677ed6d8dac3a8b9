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
from bench.studies.browsing import Library
from bench.web import editing, home, inspecting, live, ranking, running
from bench.web.guard import Guard
from bench.web.visit import Visit, endpoint


def _script(visit: Visit) -> Response:
    return Response(Path(__file__).with_name("app.js").read_bytes(), media_type="text/javascript")


PAGES = {
    "GET /": home.home,
    "GET /app.js": _script,
    "POST /new": home.create,
    "POST /demo": home.demo,
    "GET /edit": editing.show,
    "POST /edit": editing.submit,
    "POST /plan": running.plan,
    "POST /start": running.start,
    "GET /batches/{id}": live.page,
    "GET /batches/{id}/events": live.events,
    "GET /batches/{id}/verdict": home.verdict,
    "POST /batches/{id}/stop": running.stop,
    "POST /batches/{id}/resume": running.resume,
    "POST /batches/{id}/judge": running.judge,
    "GET /batches/{id}/runs": inspecting.runs,
    "GET /batches/{id}/run": inspecting.run,
    "GET /batches/{id}/prompt": inspecting.prompt,
    "GET /batches/{id}/report": inspecting.report,
    "GET /batches/{id}/rank": ranking.pair,
    "POST /batches/{id}/rank": ranking.choose,
    "GET /batches/{id}/agreement": ranking.agreement,
}


def serve(port: int, log_level: str, on_ready: Callable[[str], None]) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"can't listen on port {port}: {str(error.strerror).partition(' (')[0]}. Choose another with --port."
        ) from None
    port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
    routes = [Route(name.split()[1], endpoint(page), methods=name.split()[:1]) for name, page in PAGES.items()]
    app = Starlette(routes=[Mount(f"/{token}", routes=routes)])
    config = uvicorn.Config(
        Guard(app, token, port),
        log_level=log_level,
        access_log=False,  # every path holds the token
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=3,
    )
    app.state.library, app.state.root = Library(), f"/{token}"
    on_ready(f"http://127.0.0.1:{port}/{token}/")
    uvicorn.Server(config).run([listener])
