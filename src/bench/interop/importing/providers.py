"""claude-test-bench's providers. Their secrets are never read into a record."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import Field

from bench.agents.credentials import ANTHROPIC_URL
from bench.content.yaml_reader import SourceLocation, validate
from bench.experiment.secrets.patterns import SECRET_VALUE
from bench.interop.importing.builder import ExperimentBuilder, Foreign, as_variable, unused
from bench.text import slug

EFFORTS = ("low", "medium", "high", "xhigh", "max")


class Connection(Foreign):
    kind: str = "api"
    model: str
    base_url: str | None = None
    is_cut: bool = False


class Thinking(Foreign):
    kind: str
    budget_tokens: int = 1024


class Provider(Foreign):
    name: str | None = None
    provider: Connection
    thinking: Thinking | None = None
    effort: str | None = None
    timeout_seconds: float | None = Field(None, gt=0)


def read_provider(data: dict[str, Any], place: SourceLocation) -> tuple[Provider, SourceLocation]:
    connection = data["provider"] if isinstance(data["provider"], dict) else {}
    public = {key: connection[key] for key in ("kind", "model", "baseUrl") if key in connection}
    if isinstance(address := public.get("baseUrl"), str) and address.strip():
        secrets = [str(connection[key]) for key in ("apiKey", "oauthToken") if len(str(connection.get(key) or "")) > 7]
        with (place / "provider" / "baseUrl").locate_errors():
            public |= {"baseUrl": (plain := _address(address, secrets)), "isCut": plain != address.rstrip("/")}
    return validate(Provider, data | {"provider": public}, place), place


def _address(address: str, secrets: list[str]) -> str:
    url = urlsplit(address.strip())
    path = "" if SECRET_VALUE.search(url.path) or any(one in unquote(url.path) for one in secrets) else url.path
    plain = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path.rstrip('/')}"
    if url.scheme not in ("http", "https") or not url.hostname or any(one in plain for one in secrets):
        raise ValueError("expected an address like http://localhost:8080, with no key in it. Correct it.")
    return plain


def add_providers(providers: Sequence[tuple[Provider, SourceLocation]], into: ExperimentBuilder) -> None:
    """Several become a factor, so that each variant runs on each."""
    levels: dict[str, dict[str, Any]] = {}
    for provider, place in providers:
        name = unused(slug(provider.name or place.file.stem).lower(), levels)
        levels[name] = {"agent": _agent(provider, name, place.file.name, into)}
        into.note_unknown(place.file.name, provider, ("id", "description", "createdAt", "updatedAt"))
    if timeouts := {provider.timeout_seconds for provider, _ in providers if provider.timeout_seconds}:
        into.keys["limits"] = {"minutes": round(max(timeouts) / 60, 3)}
        into.notes += ["The providers' timeouts differ. All get the longest."] * (len(timeouts) > 1)
    if len(levels) > 1:
        into.keys["factors"] = {"provider": levels}
    elif levels:
        into.agent |= (agent := levels.popitem()[1]["agent"])
        if "base_url" in agent:  # the default judge may not exist there
            into.keys["judge"] = {"model": agent["model"]}


def _agent(provider: Provider, name: str, file: str, into: ExperimentBuilder) -> dict[str, Any]:
    connection, thinking = provider.provider, provider.thinking
    agent: dict[str, Any] = {"model": connection.model}
    variable = "CLAUDE_CODE_OAUTH_TOKEN" if connection.kind == "oauth" else "ANTHROPIC_API_KEY"
    if connection.is_cut:
        into.notes.append(f"{file}: part of the address may be a secret, and wasn't copied.")
    if (address := (connection.base_url or "").strip() or ANTHROPIC_URL) != ANTHROPIC_URL:
        variable = as_variable(name) + "_API_KEY"
        agent |= {"base_url": address, "api_key_env": variable}
    into.notes.append(f"{file}: the secret wasn't copied. Export it as {variable}.")
    if provider.effort in EFFORTS:
        agent["effort"] = provider.effort
    elif provider.effort not in (None, "none"):
        into.notes.append(f"{file}: bench has no such effort.")
    if thinking:
        agent["thinking"] = {"enabled": max(thinking.budget_tokens, 1024), "disabled": "off"}.get(
            thinking.kind, "adaptive"
        )
    return agent
