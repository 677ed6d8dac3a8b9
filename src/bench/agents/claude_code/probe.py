"""Checks that the agent's shell works and that its settings reach the API, in a free run on a simulated endpoint."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.agents.claude_code.confinement.permissions import has_shell
from bench.agents.host.sandbox import is_confining
from bench.agents.protocol import AgentContext, AgentError, RunRequest
from bench.agents.registry import make_agent
from bench.agents.simulated.model import Json
from bench.agents.simulated.server import RequestHandler, SimulatedServer, encode
from bench.experiment.model import AgentConfig, Prompt, Variant
from bench.text import excerpt

COMMAND = "echo ready > probe.txt && cat probe.txt"
CHECKED_KEYS = ("thinking", "effort", "max_tokens")
REQUEST_SETTINGS = ("effortLevel", "alwaysThinkingEnabled")  # these can outrank the agent's
# Other variables are left out, since some take Bash from the main agent while its subagents still need the sandbox.
PROBED_VARIABLES = re.compile("THINKING|EFFORT|TOKENS|MODEL|EXTRA_BODY|BETAS|SHELL")
_proven_shells: set[str] = set()


class ProbeEndpoint(SimulatedServer):
    def __init__(self, runs_command: bool) -> None:
        super().__init__()
        self.runs_command = runs_command
        self.requests: list[Json] = []

    def answer(self, handler: RequestHandler, request: Json) -> None:
        self.requests.append(request)
        block: Json = {"type": "text", "text": "Done."}
        if self.runs_command and len(self.requests) == 1:
            block = {"type": "tool_use", "name": "Bash", "input": {"command": COMMAND}}
        handler.send(encode(request, [block]))


def reduced(variant: Variant) -> Variant:
    """Keep only what the probe is about. Variants that are then equal need one probe."""
    agent = variant.agent
    kept = agent.model_dump(include={"model", "sandbox", *CHECKED_KEYS})
    settings = {key: variant.settings[key] for key in REQUEST_SETTINGS if key in variant.settings}
    env = variant.settings.get("env")
    if isinstance(env, dict):
        settings["env"] = {name: value for name, value in env.items() if PROBED_VARIABLES.search(name)}
    tools = ["Bash"] if has_shell(agent) else []
    return Variant(name="probe", agent=AgentConfig(**kept, tools=tools), settings=settings)


async def probe(variant: Variant, folder: Path, context: AgentContext) -> list[str]:
    """List the settings that don't reach the API. Raise an AgentError if the sandbox can't run a command."""
    variant = reduced(variant)
    shell = repr((variant.agent.sandbox, os.environ.get("PATH")))
    runs_command = has_shell(variant.agent) and is_confining(variant.agent.sandbox) and shell not in _proven_shells
    if not runs_command and not any(getattr(variant.agent, key) for key in CHECKED_KEYS):
        return []
    (folder / "workspace").mkdir()
    experiment = context.experiment.model_copy(update={"isolation": "private"})
    with ProbeEndpoint(runs_command) as endpoint:
        agent = make_agent("claude-code", replace(context, experiment=experiment, rehearsal_url=endpoint.url))
        transcript = await agent.run(RunRequest(variant, Prompt(id="probe", turns=["Hello."]), folder))
    if runs_command:
        output = " ".join(call.text for call in transcript.tool_calls)
        if "ready" not in output.split():
            fix = "On Ubuntu, AppArmor may be the cause; see docs/install.md. Or set `sandbox: false`"
            raise AgentError(
                "set_up", f"Claude Code's sandbox can't run a command here ({excerpt(output, 300)}). {fix}"
            )
        _proven_shells.add(shell)
    return list(_lost_settings(variant.agent, endpoint.requests[0]))


def _lost_settings(agent: AgentConfig, request: Json) -> Iterator[str]:
    sent: dict[str, Any] = {
        "thinking": _sent_thinking(request),
        "effort": (request.get("output_config") or {}).get("effort"),
        "max_tokens": request["max_tokens"],
    }
    for key in CHECKED_KEYS:
        wanted = getattr(agent, key)
        if wanted and sent[key] != wanted:
            actual = f"`{key}: {sent[key]}`" if sent[key] else f"no `{key}`"
            yield f"for {agent.model}, Claude Code sends {actual} instead of `{key}: {wanted}`"


def _sent_thinking(request: Json) -> int | str | None:
    """Return a request's thinking setting, as an experiment would write it."""
    thinking = request.get("thinking") or {"type": "disabled"}
    if thinking["type"] == "enabled":
        budget: int | None = thinking.get("budget_tokens")
        return budget
    return "off" if thinking["type"] == "disabled" else "adaptive"
