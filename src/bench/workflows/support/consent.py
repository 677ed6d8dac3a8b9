"""What the user is told, and asked, before anything is spent."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import psutil

from bench.agents.credentials import describe_credentials
from bench.agents.host.sandbox import why_no_sandbox
from bench.errors import InputError
from bench.experiment.model import AgentConfig, Experiment, Prompt, Variant
from bench.experiment.secrets.placeholders import Secrets, require_secrets, require_variables
from bench.judging.jobs import judge_settings
from bench.progress import Observer
from bench.running.executor.backend import LOCAL, Backend
from bench.running.executor.swap import files_of
from bench.running.job import Concurrency
from bench.running.pool.resources import MEMORY_PER_AGENT, free_memory
from bench.text import count, listing, shared_notes, short_path
from bench.workflows.support.hooks import hooks_that_will_run, own_hook_without_a_shell

ASK_ABOVE_RUNS = 200
JOBS_ON_A_SUBSCRIPTION = 4
INITIAL_PROCESSES = 8
MAX_PROCESSES = 16
API_CALLS = 16


def announce_credentials(
    agents: Iterable[AgentConfig], jobs: int | None, backend: Backend, observer: Observer, *, simulated: bool
) -> Concurrency:
    """Say which credential pays, and choose how many calls to make at once unless `jobs` does."""
    agents = list(agents)
    by_machine = backend.on_each_machine(partial(describe_credentials, agents, simulated))
    descriptions = [access for machine in by_machine for access in machine]
    where = " on the workers" if backend.slots else ""
    for description in dict.fromkeys(description for description, _ in descriptions):
        observer.say(f"Using {description}{where}.")
    is_subscription = any(is_subscription for _, is_subscription in descriptions)
    if backend.slots:
        return Concurrency(jobs or backend.slots, is_subscription, follows_slots=not jobs)
    if all(agent.traits.is_direct for agent in agents):
        return Concurrency(jobs or API_CALLS)
    if jobs:
        return Concurrency(jobs, is_subscription)
    initial = JOBS_ON_A_SUBSCRIPTION if is_subscription else INITIAL_PROCESSES
    limit = JOBS_ON_A_SUBSCRIPTION if is_subscription else MAX_PROCESSES
    fit_in_memory = max(1, free_memory() // MEMORY_PER_AGENT)
    return Concurrency(min(initial, fit_in_memory), is_subscription, limit=min(limit, fit_in_memory))


def credentials(experiment: Experiment) -> list[str]:
    """Say which credentials would pay for the runs and the judge, or why none can."""
    agents = [variant.agent for variant in experiment.variants.values()]
    agents += [judge_settings(member, LOCAL, simulated=False) for member in experiment.scoring.judge.members]
    try:
        descriptions = describe_credentials(agents, False)
    except InputError as error:
        return [f"Real runs can't start: {error}"]
    return [f"Real runs use {description}." for description in dict(descriptions)]


def warn_and_confirm(experiment: Experiment, runs: int, backend: Backend, observer: Observer) -> None:
    """Refuse an experiment that can't run safely, warn of what is risky, and ask before many runs."""
    if any(variant.agent.job for variant in experiment.variants.values()):
        raise InputError(
            "these runs were imported from Harbor's jobs, whose configuration is unknown. Use `bench report`."
        )
    if backend.slots and experiment.isolation == "swap":
        raise InputError("swapping works only on this machine's own files. Remove `isolation: swap`, or --cluster.")
    backend.on_each_machine(partial(require_secrets, experiment.secrets))
    owners: list[Prompt | Variant] = [*experiment.prompts.values(), *experiment.variants.values()]
    env_values = sorted({value for owner in owners for value in owner.env.values()})
    if env_values:
        backend.on_each_machine(partial(require_variables, env_values))
    secrets = Secrets(experiment)
    no_sandbox = next(filter(None, backend.on_each_machine(why_no_sandbox)), None)
    _refuse_unconfined(experiment, no_sandbox)
    for line in _cautions(experiment, no_sandbox):
        observer.say(secrets.scrub(line))
    if runs > ASK_ABOVE_RUNS and not observer.confirm(f"Start {count(runs, 'run')}?"):
        raise InputError("nothing was started. Try a pilot first, with --max-runs.")


def _refuse_unconfined(experiment: Experiment, no_sandbox: str | None) -> None:
    """Refuse to run what an agent may have written with all the user's rights, unless the experiment says so."""
    agents = [variant.agent for variant in experiment.variants.values()]
    kinds = {agent.kind for agent in agents if agent.sandbox and agent.tools != []}
    if experiment.isolation == "swap" and "claude-code" in kinds:
        hook = own_hook_without_a_shell()
        if hook:
            raise InputError(
                f"your hook `{hook}` has `args`, so it would run outside the sandbox. "
                "Write it as one `command`, or use isolation: private."
            )
    if not no_sandbox:
        return
    has_commands = any(check.command for checks in experiment.scoring.checks.values() for check in checks)
    if "acp" in kinds:
        what = "the ACP agent"
    elif "claude-code" in kinds and (has_commands or hooks_that_will_run(experiment)):
        what = "checks" if has_commands else "hooks"
    else:
        return
    raise InputError(f"{what} would run unconfined: {no_sandbox}. Or accept that with `sandbox: false`.")


def _cautions(experiment: Experiment, no_sandbox: str | None) -> Iterator[str]:
    variants = experiment.variants.values()
    yield from shared_notes((variant.name, note) for variant in variants for note in variant.notes)
    identical = experiment.identical_variants()
    for variant in variants:
        if variant.name in identical:
            yield f"{variant.name} is identical to {identical[variant.name]}: an A/A test."
    withheld = sorted({path for workspace in experiment.workspaces.values() for path in workspace.withheld})
    if withheld:
        yield f"No prompt's workspace has {listing(withheld)}, since a hidden test or solution is taken from there."
    claude_agents = [variant.agent for variant in variants if variant.agent.kind == "claude-code"]
    acp_agents = [variant.agent for variant in variants if variant.agent.kind == "acp"]
    if any("Bash" not in agent.allowed_tools for agent in acp_agents):
        yield "The ACP agent may run no command, unless `allowed_tools` has Bash."
    if any(not agent.sandbox for agent in (*claude_agents, *acp_agents)):
        yield "The sandbox is off: the agent may do whatever its permission rules allow, anywhere."
    if no_sandbox and any(agent.sandbox and agent.tools != [] for agent in claude_agents):
        yield f"The agent's shell commands will be denied: {no_sandbox}."
    if claude_agents:
        where = "in" if all(agent.sandbox for agent in claude_agents) and not no_sandbox else "outside"
        for hook, owners in hooks_that_will_run(experiment).items():
            yield f"This hook will run, {where} the sandbox ({listing(owners)}): {hook}"
    if experiment.isolation == "swap":
        paths = {short_path(path) for variant in variants for path in files_of(variant)}
        yield f"Swapping {listing(sorted(paths)) or 'no files'}. The originals are backed up under ~/.claude/backups."
        running = _claude_code_processes()
        if running:
            yield f"Claude Code is already running (process {listing(running)}), and may load the variants too."


def _claude_code_processes() -> Sequence[int]:
    user = psutil.Process().username()
    ids = []
    for process in psutil.process_iter(["name", "cmdline", "username"]):
        first_words = (process.info["cmdline"] or [])[:2]
        runs_claude = any(word.endswith(("/claude", "claude-code/cli.js")) for word in first_words)
        if process.info["username"] == user and (process.info["name"] == "claude" or runs_claude):
            ids.append(process.pid)
    return ids
