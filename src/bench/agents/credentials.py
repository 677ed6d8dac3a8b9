"""Which endpoint and credential a call uses. bench has no login of its own, and never reads Claude Code's."""

import os
import re
import sys
from dataclasses import dataclass
from urllib.parse import urlsplit

from bench.content.files import user_config_folder
from bench.errors import InputError
from bench.experiment.agent_kinds import ANTHROPIC
from bench.experiment.model import AgentConfig
from bench.experiment.secrets.placeholders import VARIABLE

ANTHROPIC_URL = ANTHROPIC.url
NO_KEY = "sk-ant-none"  # for an endpoint that needs none, since clients won't start without one
BEDROCK = "CLAUDE_CODE_USE_BEDROCK"
PROVIDERS = (BEDROCK, "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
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
    env: dict[str, str]  # in the variables that the agent, or its library, reads
    is_subscription: bool = False


def has_api_key(agent: AgentConfig) -> bool:
    if agent.base_url or agent.api_key_env:
        return True
    return any(map(os.environ.get, KEYS)) and not any(map(os.environ.get, PROVIDERS))


def describe_credentials(agents: list[AgentConfig], is_rehearsal: bool) -> list[tuple[str, bool]]:
    """Describe each agent's credential, and say whether it is a subscription.

    The result holds no key, since it may leave the machine.
    """
    rehearsal_url = "simulated" if is_rehearsal else None
    credentials = [find_credentials(agent, rehearsal_url) for agent in agents]
    return [(credential.description, credential.is_subscription) for credential in credentials]


def find_credentials(agent: AgentConfig, rehearsal_url: str | None) -> Credentials:
    """Choose the agent's endpoint and credential. Raises InputError if it has none."""
    if agent.traits.is_external and not agent.is_claude:
        return _for_another_makers_agent(agent, is_rehearsal=bool(rehearsal_url))
    if rehearsal_url:
        env = {"ANTHROPIC_BASE_URL": rehearsal_url, "ANTHROPIC_API_KEY": NO_KEY}
        return Credentials("no credential: a simulated endpoint answers, and nothing is spent", env)
    if agent.traits.provider != ANTHROPIC:
        return _for_another_provider(agent)
    if agent.base_url or agent.api_key_env:
        return _named_for_anthropic(agent)
    return _from_claude_variables(agent)


def _from_claude_variables(agent: AgentConfig) -> Credentials:
    """Choose as Claude Code does: a cloud provider, an API key, a subscription token, and last the login."""
    env = {name: value for name, value in os.environ.items() if value and ACCESS_VARIABLE.fullmatch(name)}
    at_host = _at_host(env.get("ANTHROPIC_BASE_URL"))

    cloud = next((name for name in PROVIDERS if env.get(name, "0") not in ("0", "false")), None)
    if agent.kind == "harbor" and cloud not in (None, BEDROCK):
        raise InputError(f"Harbor doesn't pass {cloud} on. Unset it, and use an API key or Bedrock.")
    if cloud == BEDROCK and agent.traits.is_external:  # these inherit no key
        env |= {name: os.environ[name] for name in AWS_VARIABLES if os.environ.get(name)}
    if cloud and not agent.traits.is_direct:
        return Credentials(f"the cloud provider that {cloud} selects (billed per token)", env)

    for name in KEYS:
        if name in env:
            return Credentials(f"the API key in {name}{at_host} (billed per token, not to a subscription)", env)
    if agent.traits.is_direct:
        raise _needs_key(agent)

    if "CLAUDE_CODE_OAUTH_TOKEN" in env:
        return Credentials(f"the subscription token in CLAUDE_CODE_OAUTH_TOKEN{at_host}", env, is_subscription=True)
    if agent.traits.is_external:
        raise InputError(
            f"the {agent.kind} agent can't see your login. Set CLAUDE_CODE_OAUTH_TOKEN or ANTHROPIC_API_KEY."
        )
    if sys.platform != "darwin" and not (user_config_folder() / ".credentials.json").exists():
        raise InputError(
            "found no credential. Log in to Claude Code, or set CLAUDE_CODE_OAUTH_TOKEN (from `claude setup-token`) "
            "or ANTHROPIC_API_KEY. To try it for free, add --rehearse."
        )
    # A private config folder would lose the login. Copying it would race with its refresh, so point at it instead.
    env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = str(user_config_folder()) if os.environ.get("CLAUDE_CONFIG_DIR") else ""
    return Credentials(f"your Claude Code login{at_host} (subscription)", env, is_subscription=True)


def _for_another_makers_agent(agent: AgentConfig, *, is_rehearsal: bool) -> Credentials:
    """Pass on the key of the agent's own maker, and no other. A login outranks it, since a key is billed per token."""
    key_names: list[str] = []
    for program, names in OWN_KEYS.items():
        if agent.runs(program) and not agent.login_files:
            key_names += names
    env = {name: os.environ[name] for name in key_names if os.environ.get(name)}
    if is_rehearsal:
        if key_names and not env:
            env[key_names[0]] = NO_KEY  # without any, it wouldn't open a session
        return Credentials("no credential: the agent starts but isn't prompted, and nothing is spent", env)
    passed_on = [*env, *VARIABLE.findall(" ".join(agent.env.values())), *agent.login_files]
    return Credentials(f"the agent's own credential ({', '.join(passed_on) or 'none is passed on'})", env)


def _for_another_provider(agent: AgentConfig) -> Credentials:
    """Use the provider's usual key, unless the experiment names a key or an address of its own."""
    provider = agent.traits.provider
    if agent.base_url or agent.api_key_env:
        return _with_key(agent, agent.api_key_env)
    if os.environ.get(provider.key_variable, "").strip():
        return _with_key(agent, provider.key_variable)
    if os.environ.get(provider.url_variable):  # a local server needs no key
        return _with_key(agent, None)
    raise _needs_key(agent)


def _named_for_anthropic(agent: AgentConfig) -> Credentials:
    credentials = _with_key(agent, agent.api_key_env)
    env = credentials.env
    if agent.api_key_env and env["ANTHROPIC_BASE_URL"].rstrip("/") != ANTHROPIC.url:
        env["ANTHROPIC_AUTH_TOKEN"] = env["ANTHROPIC_API_KEY"]  # gateways differ in which of the two headers they read
    return credentials


def _with_key(agent: AgentConfig, key_name: str | None) -> Credentials:
    """Send the agent's address the key in that variable, and nothing else from the environment."""
    provider = agent.traits.provider
    url = agent.base_url or os.environ.get(provider.url_variable) or provider.url
    env = {provider.url_variable: url, provider.key_variable: NO_KEY if provider == ANTHROPIC else "none"}
    if key_name is None:
        return Credentials(f"no key{_at_host(url)}", env)
    key = os.environ.get(key_name, "").strip()
    if not key:
        raise InputError(f"api_key_env names {key_name}, which isn't set. Export it, or use --rehearse.")
    env[provider.key_variable] = key
    return Credentials(f"the API key in {key_name}{_at_host(url)} (billed per token)", env)


def _needs_key(agent: AgentConfig) -> InputError:
    return InputError(
        f"the {agent.kind} agent needs an API key. Set {agent.traits.provider.key_variable}, "
        "or give a local server's `base_url`. To try it for free, add --rehearse."
    )


def _at_host(url: str | None) -> str:
    if not url:
        return ""
    host = urlsplit(url).netloc.rpartition("@")[2]  # without any password
    return f" at {host}"
