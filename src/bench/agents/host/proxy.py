"""The only way out of the sandbox for checks and hooks: an HTTP proxy that lets the experiment's domains through."""

import asyncio
import base64
import sys
import urllib.request
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from bench.agents.host.temporary import temporary_folder

INNER_PORT = 3128
LOCAL_HOSTS = "localhost,127.0.0.1,::1"
# Starts the bridge from the sandbox's own loopback to the proxy's socket, and waits until it listens.
BRIDGE = f"""\
socat TCP-LISTEN:{INNER_PORT},bind=127.0.0.1,fork "UNIX-CONNECT:$0" >/dev/null 2>&1 &
until grep -q :{INNER_PORT:04X} /proc/net/tcp || ! kill -0 $!; do sleep 0.01; done
exec "$@"
"""


@asynccontextmanager
async def open_proxy(folder: Path, domains: Sequence[str]) -> AsyncIterator[None]:
    """Serve the commands of the run in `folder`. With no domains there is nothing to serve."""
    if not domains:
        yield
        return
    serve = partial(_serve, domains)
    if sys.platform == "darwin":  # its sandbox shares the machine's loopback
        server = await asyncio.start_server(serve, "127.0.0.1")
        (folder / "proxy-port").write_text(str(server.sockets[0].getsockname()[1]))
    else:
        server = await asyncio.start_unix_server(serve, _socket(folder))
    try:
        yield
    finally:
        server.close()
        _socket(folder).unlink(missing_ok=True)


def through_proxy(folder: Path) -> list[str]:
    """Make the start of a command line that, inside the sandbox, points a program at the proxy."""
    shares_loopback = sys.platform == "darwin"
    port = (folder / "proxy-port").read_text() if shares_loopback else INNER_PORT
    address = f"http://127.0.0.1:{port}"
    command = ["env"]
    for name, value in {"http_proxy": address, "https_proxy": address, "no_proxy": LOCAL_HOSTS}.items():
        command += [f"{name}={value}", f"{name.upper()}={value}"]
    if not shares_loopback:
        command += ["sh", "-c", BRIDGE, str(_socket(folder))]
    return command


def _socket(folder: Path) -> Path:
    return temporary_folder(folder) / "proxy.sock"


async def _serve(domains: Sequence[str], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        with suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
            await _forward(domains, reader, writer)
    finally:
        writer.close()


async def _forward(domains: Sequence[str], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Pass one request on to its host, or to the user's own proxy, if its domain is allowed."""
    head = await reader.readuntil(b"\r\n\r\n")
    request, *headers = head.decode("latin-1").split("\r\n")[:-2]
    method, target, version = request.split()
    is_tunnel = method == "CONNECT"
    url = urlsplit(f"https://{target}" if is_tunnel else target)
    if not any(fnmatchcase(url.hostname or "", domain.lower()) for domain in domains):
        writer.write(b"HTTP/1.1 403 Not in sandbox.network\r\nContent-Length: 0\r\n\r\n")
        return
    upstream = _users_proxy(url)
    peer = upstream or url
    peer_reader, peer_writer = await asyncio.open_connection(peer.hostname, peer.port or 80)
    try:
        if is_tunnel and not upstream:
            writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        else:
            if not upstream:
                target = url._replace(scheme="", netloc="").geturl() or "/"
            elif upstream.username:
                login = unquote(f"{upstream.username}:{upstream.password or ''}").encode()
                headers.append(f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}")
            if not is_tunnel:  # a second request on this connection might be for another host
                headers = [line for line in headers if not line.lower().startswith("connection:")]
                headers.append("Connection: close")
            peer_writer.write("\r\n".join([f"{method} {target} {version}", *headers, "", ""]).encode("latin-1"))
        sending = asyncio.create_task(_copy(reader, peer_writer))
        await _copy(peer_reader, writer)
        sending.cancel()
    finally:
        peer_writer.close()


def _users_proxy(url: SplitResult) -> SplitResult | None:
    address = urllib.request.getproxies().get(url.scheme)
    if not address or urllib.request.proxy_bypass(url.hostname or ""):
        return None
    return urlsplit(address if "://" in address else f"http://{address}")


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
