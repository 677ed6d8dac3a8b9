"""Which endpoint and credential a call uses. bench has no login of its own, and never reads Claude Code's."""

import os
import re
import sys
from dataclasses import dataclass
from urllib.parse import urlsplit

from bench.content.files import user_config_folder
from bench.errors import InputError
from bench.experiment.model import AgentConfig
from bench.experiment.secrets.placeholders import VARIABLE

ANTHROPIC_URL = "https://api.anthropic.com"
NO_KEY = "sk-ant-none"
PROVIDERS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")  # in Claude Code's order of preference
OWN_KEYS = {"codex": ("CODEX_API_KEY", "OPENAI_API_KEY"), "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY")}
AWS_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_REGION",
)
ACCESS_VARIABLE = re.compile(
    r"ANTHROPIC_(API_KEY|AUTH_TOKEN|BASE_URL|CUSTOM_HEADERS|(BEDROCK|VERTEX|FOUNDRY)_.*|DEFAULT_\w+_MODEL)"
    r"|CLAUDE_CODE_(OAUTH_TOKEN|USE_(BEDROCK|VERTEX|FOUNDRY)|SKIP_\w+_AUTH)"
)


@dataclass(frozen=True)
class Credentials:
    description: str
    env: dict[str, str]  # in the variables that Claude Code and the anthropic client both read
    is_subscription: bool = False


def has_api_key(agent: AgentConfig) -> bool:
    if agent.base_url or agent.api_key_env:
        return True
    return any(map(os.environ.get, KEYS)) and not any(map(os.environ.get, PROVIDERS))


def describe_access(agents: list[AgentConfig], is_rehearsal: bool) -> list[tuple[str, bool]]:
    """Each one's description, and whether it is a subscription. No key, since this may leave the machine."""
    found = (find_access(agent, "simulated" if is_rehearsal else None) for agent in agents)
    return [(access.description, access.is_subscription) for access in found]


def find_access(agent: AgentConfig, rehearsal_url: str | None) -> Credentials:
    if agent.traits.is_external and not agent.is_claude:
        return _of_another_agent(agent, is_rehearsal=bool(rehearsal_url))
    if rehearsal_url:
        env = {"ANTHROPIC_BASE_URL": rehearsal_url, "ANTHROPIC_API_KEY": NO_KEY}
        return Credentials("no credential: a simulated endpoint answers, and nothing is spent", env)
    if agent.base_url or agent.api_key_env:
        return _named(agent)

    env = {name: value for name, value in os.environ.items() if value and ACCESS_VARIABLE.fullmatch(name)}
    at = _at(env.get("ANTHROPIC_BASE_URL"))
    provider = next((name for name in PROVIDERS if env.get(name, "0") not in ("0", "false")), None)
    if agent.kind == "harbor" and provider not in (None, PROVIDERS[0]):
        raise InputError(f"Harbor doesn't pass {provider} on. Unset it, and use an API key or Bedrock.")
    if provider == PROVIDERS[0] and agent.traits.is_external:  # these inherit no key
        env |= {name: os.environ[name] for name in AWS_VARIABLES if os.environ.get(name)}
    if provider and agent.kind != "messages":
        return Credentials(f"the cloud provider that {provider} selects (billed per token)", env)
    if key := next((name for name in KEYS if name in env), None):
        return Credentials(f"the API key in {key}{at} (billed per token, not to a subscription)", env)
    if agent.kind == "messages":
        raise InputError("the messages agent needs an API key. Set ANTHROPIC_API_KEY, or try it free with --rehearse.")
    if "CLAUDE_CODE_OAUTH_TOKEN" in env:
        return Credentials(f"the subscription token in CLAUDE_CODE_OAUTH_TOKEN{at}", env, is_subscription=True)
    if agent.traits.is_external:
        raise InputError(
            f"the {agent.kind} agent can't see your login. Set CLAUDE_CODE_OAUTH_TOKEN or ANTHROPIC_API_KEY."
        )
    if sys.platform != "darwin" and not (user_config_folder() / ".credentials.json").exists():
        raise InputError(
            "found no credential. Log in to Claude Code, or set CLAUDE_CODE_OAUTH_TOKEN (from `claude setup-token`) "
            "or ANTHROPIC_API_KEY; or try it free with --rehearse."
        )
    # A private config folder would lose the login. Copying it would race with its refresh, so point at it instead.
    env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = str(user_config_folder()) if os.environ.get("CLAUDE_CONFIG_DIR") else ""
    return Credentials(f"your Claude Code login{at} (subscription)", env, is_subscription=True)


def _of_another_agent(agent: AgentConfig, *, is_rehearsal: bool) -> Credentials:
    """Pass on the key of the agent's own maker, and no other. A login outranks it, since a key is billed per token."""
    own = [name for program, keys in OWN_KEYS.items() if agent.runs(program) for name in keys]
    if agent.login_files:
        own = []
    names = [name for name in own if os.environ.get(name)]
    env = {name: os.environ[name] for name in names}
    if is_rehearsal:
        env = env or dict.fromkeys(own[:1], NO_KEY)  # without any, it wouldn't open a session
        return Credentials("no credential: the agent starts but isn't prompted, and nothing is spent", env)
    given = [*names, *VARIABLE.findall(" ".join(agent.env.values())), *agent.login_files]
    return Credentials(f"the agent's own credential ({', '.join(given) or 'none is passed on'})", env)


def _named(agent: AgentConfig) -> Credentials:
    """Only the key that the experiment names goes to the address that it names."""
    url = agent.base_url or os.environ.get("ANTHROPIC_BASE_URL") or ANTHROPIC_URL
    if agent.api_key_env is None:
        return Credentials(f"no key{_at(url)}", {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": NO_KEY})
    if not (key := os.environ.get(agent.api_key_env, "").strip()):
        raise InputError(f"api_key_env names {agent.api_key_env}, which isn't set. Export it, or use --rehearse.")
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": key}
    if url.rstrip("/") != ANTHROPIC_URL:  # gateways differ in which of the two headers they read
        env["ANTHROPIC_AUTH_TOKEN"] = key
    return Credentials(f"the API key in {agent.api_key_env}{_at(url)} (billed per token)", env)


def _at(url: str | None) -> str:
    return f" at {urlsplit(url).netloc.rpartition('@')[2]}" if url else ""
