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


class ScenarioProvider(Foreign):
    name: str | None = None
    provider: Connection
    thinking: Thinking | None = None
    effort: str | None = None
    timeout_seconds: float | None = Field(None, gt=0)


def read_provider(data: dict[str, Any], place: SourceLocation) -> tuple[ScenarioProvider, SourceLocation]:
    connection = data["provider"] if isinstance(data["provider"], dict) else {}
    public = {key: connection[key] for key in ("kind", "model", "baseUrl") if key in connection}
    address = public.get("baseUrl")
    if isinstance(address, str) and address.strip():
        secrets = [str(connection[key]) for key in ("apiKey", "oauthToken") if len(str(connection.get(key) or "")) > 7]
        with (place / "provider" / "baseUrl").locate_errors():
            public["baseUrl"] = _without_secrets(address, secrets)
        public["isCut"] = public["baseUrl"] != address.rstrip("/")
    return validate(ScenarioProvider, data | {"provider": public}, place), place


def _without_secrets(address: str, secrets: list[str]) -> str:
    """Strip an address of its login and query, and of its path if that may hold a key."""
    url = urlsplit(address.strip())
    path = "" if SECRET_VALUE.search(url.path) or any(secret in unquote(url.path) for secret in secrets) else url.path
    plain = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path.rstrip('/')}"
    if url.scheme not in ("http", "https") or not url.hostname or any(secret in plain for secret in secrets):
        raise ValueError("expected an address like http://localhost:8080, with no key in it. Correct it.")
    return plain


def add_providers(providers: Sequence[tuple[ScenarioProvider, SourceLocation]], builder: ExperimentBuilder) -> None:
    """Make one provider the agent. Several become a factor, so that each variant runs on each."""
    levels: dict[str, dict[str, Any]] = {}
    for provider, place in providers:
        name = unused(slug(provider.name or place.file.stem).lower(), levels)
        levels[name] = {"agent": _agent(provider, name, place.file.name, builder)}
        builder.note_unknown(place.file.name, provider, ("id", "description", "createdAt", "updatedAt"))
    timeouts = {provider.timeout_seconds for provider, _ in providers if provider.timeout_seconds}
    if timeouts:
        builder.keys["limits"] = {"minutes": round(max(timeouts) / 60, 3)}
    if len(timeouts) > 1:
        builder.notes.append("The providers' timeouts differ. All get the longest.")
    if len(levels) > 1:
        builder.keys["factors"] = {"provider": levels}
    elif levels:
        [level] = levels.values()
        agent = level["agent"]
        builder.agent |= agent
        if "base_url" in agent:  # the default judge may not exist there
            builder.keys["judge"] = {"model": agent["model"]}


def _agent(provider: ScenarioProvider, name: str, file: str, builder: ExperimentBuilder) -> dict[str, Any]:
    connection = provider.provider
    agent: dict[str, Any] = {"model": connection.model}
    variable = "CLAUDE_CODE_OAUTH_TOKEN" if connection.kind == "oauth" else "ANTHROPIC_API_KEY"
    if connection.is_cut:
        builder.notes.append(f"{file}: part of the address may be a secret, and wasn't copied.")
    address = (connection.base_url or "").strip() or ANTHROPIC_URL
    if address != ANTHROPIC_URL:
        variable = as_variable(name) + "_API_KEY"
        agent |= {"base_url": address, "api_key_env": variable}
    builder.notes.append(f"{file}: the secret wasn't copied. Export it as {variable}.")
    if provider.effort in EFFORTS:
        agent["effort"] = provider.effort
    elif provider.effort not in (None, "none"):
        builder.notes.append(f"{file}: bench has no such effort.")
    if provider.thinking:
        by_kind = {"enabled": max(provider.thinking.budget_tokens, 1024), "disabled": "off"}
        agent["thinking"] = by_kind.get(provider.thinking.kind, "adaptive")
    return agent
