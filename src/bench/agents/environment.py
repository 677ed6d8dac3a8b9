"""The environment variables that an agent's process starts with."""

import os
from collections.abc import Callable
from pathlib import Path

from bench.agents.credentials import find_credentials
from bench.agents.host.processes import MARK
from bench.agents.host.temporary import temporary_folder
from bench.agents.protocol import AgentContext
from bench.experiment.model import AgentConfig
from bench.experiment.secrets.placeholders import expanded


def of_a_command(
    agent: AgentConfig, folder: Path, context: AgentContext, is_configuring: Callable[[str], object]
) -> dict[str, str]:
    """Take bench's own variables, less secrets and configuration, and add the agent's `env` and credential."""
    hidden = context.secrets.variables
    env = {name: value for name, value in os.environ.items() if name not in hidden and not is_configuring(name)}
    env |= expanded(agent.env) | find_credentials(agent, context.rehearsal_url).env
    return env | {MARK: str(folder)}


def for_claude_code(folder: Path, context: AgentContext) -> dict[str, str]:
    """Return the variables that Claude Code always gets, whether the SDK or an ACP adapter starts it."""
    env = {
        "CLAUDE_CODE_TMPDIR": str(temporary_folder(folder)),
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        "DISABLE_AUTOUPDATER": "1",
        # Or each run would draw its own feature flags, pay for a title, and tell the model the account's address.
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK": "1",  # another model would answer
    }
    if context.rehearsal_url:
        env |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    return env
