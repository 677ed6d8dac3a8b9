"""What the user is told, and asked, before anything is spent."""

from collections.abc import Iterable, Iterator, Sequence

import psutil

from bench.agents.access import find_access
from bench.agents.sandbox import why_no_sandbox
from bench.errors import InputError
from bench.experiment.files import MB
from bench.experiment.model import Agent, Experiment
from bench.experiment.secrets import Secrets
from bench.running.job import Observer, Pace
from bench.running.swap import files_of
from bench.studies.hooks import hooks_that_will_run
from bench.words import count, listing, short_path

ASK_ABOVE_RUNS = 200
ON_A_SUBSCRIPTION, CLAUDE_CODE_PROCESSES, API_CALLS = 4, 8, 16
MEMORY_PER_PROCESS = 500 * MB


def announce_access(agents: Iterable[Agent], jobs: int | None, observer: Observer, *, simulated: bool) -> Pace:
    """Say which credential pays, and choose how many calls to make at once unless `jobs` does."""
    url = "simulated" if simulated else None
    found = [(agent.kind, find_access(agent, url)) for agent in agents]
    for description in dict.fromkeys(access.description for _, access in found):
        observer.say(f"Using {description}.")
    if all(kind == "messages" for kind, _ in found):
        return Pace(jobs or API_CALLS)
    is_subscription = any(access.is_subscription for _, access in found)
    room = max(1, psutil.virtual_memory().available // MEMORY_PER_PROCESS)
    return Pace(jobs or min(ON_A_SUBSCRIPTION if is_subscription else CLAUDE_CODE_PROCESSES, room), is_subscription)


def brief(experiment: Experiment, runs: int, observer: Observer) -> None:
    secrets = Secrets(experiment)
    if secrets.unavailable:
        raise secrets.unavailable
    for line in _cautions(experiment):
        observer.say(secrets.scrub(line))
    if runs > ASK_ABOVE_RUNS and not observer.confirm(f"Start {count(runs, 'run')}?"):
        raise InputError("nothing was started. Try a pilot first, with --max-runs.")


def _cautions(experiment: Experiment) -> Iterator[str]:
    variants, twins = experiment.variants.values(), experiment.twins()
    for variant in variants:
        yield from (f"{variant.name}: {note}." for note in variant.notes)
        if twin := twins.get(variant.name):
            yield f"{variant.name} is identical to {twin}: an A/A test."
    agents = [variant.agent for variant in variants if variant.agent.kind == "claude-code"]
    others = [variant.agent for variant in variants if variant.agent.kind == "acp"]
    if any(agent.sandbox for agent in others) and (reason := why_no_sandbox()):
        yield f"The ACP agent will run unconfined, and be denied the commands that it asks to run: {reason}."
    elif any("Bash" not in agent.allowed_tools for agent in others):
        yield "The ACP agent is denied the commands that it asks to run, unless `allowed_tools` has Bash."
    if any(not agent.sandbox for agent in (*agents, *others)):
        yield "The sandbox is off: the agent may do whatever its permission rules allow, anywhere."
    has_commands = any(check.command for checks in experiment.scoring.checks.values() for check in checks)
    if any(agent.sandbox and agent.tools != [] for agent in agents) and (reason := why_no_sandbox()):
        unconfined = ", and command checks will run unconfined" if has_commands else ""
        yield f"The agent's shell commands will be denied{unconfined}: {reason}."
    if agents:
        for hook, owners in hooks_that_will_run(experiment).items():
            yield f"This hook will run, outside the sandbox ({listing(owners)}): {hook}"
    if experiment.isolation == "swap":
        paths = {short_path(path) for variant in variants for path in files_of(variant)}
        yield f"Swapping {listing(sorted(paths)) or 'no files'}. The originals are backed up under ~/.claude/backups."
        if running := _claude_code_processes():
            yield f"Claude Code is already running (process {listing(running)}), and may load the variants too."


def _claude_code_processes() -> Sequence[int]:
    user = psutil.Process().username()
    return [
        process.pid
        for process in psutil.process_iter(["name", "cmdline", "username"])
        if process.info["username"] == user
        and (
            process.info["name"] == "claude"
            or any(word.endswith(("/claude", "claude-code/cli.js")) for word in (process.info["cmdline"] or [])[:2])
        )
    ]
