"""Refusing a prompt that the experiment's kind of agent can't run as it is written."""

from bench.content.yaml_reader import SourceLocation
from bench.experiment.loading.prompts import PromptSpecs
from bench.experiment.model import HarborTask, Prompt, Variant
from bench.experiment.schema.experiment import ExperimentSpec, PromptSpec
from bench.text import listing


def check_prompts(
    variants: dict[str, Variant],
    prompts: dict[str, Prompt],
    specs: PromptSpecs,
    experiment: ExperimentSpec,
    root: SourceLocation,
) -> None:
    if experiment.agent.kind == "harbor":
        _check_tasks(variants, prompts, specs, experiment, root)
    agents = [variant.agent for variant in variants.values()]
    without_workspace = {agent.kind for agent in agents if not agent.traits.has_workspace}
    if without_workspace:
        _refuse_shell_keys(experiment, root, min(without_workspace))
        for prompt, location in specs.values():
            _refuse_shell_keys(prompt, location, min(without_workspace))
    direct = {agent.kind for agent in agents if agent.traits.is_direct}
    if direct:
        for prompt, location in specs.values():
            _check_for_direct_agent(prompt, location, min(direct))


def _refuse_shell_keys(spec: ExperimentSpec | PromptSpec, location: SourceLocation, kind: str) -> None:
    for key in ("setup", "env"):
        if getattr(spec, key):
            raise (location / key).error(f"the {kind} agent can't use `{key}`. Remove it, or use another `kind`.")


def _check_for_direct_agent(prompt: PromptSpec, location: SourceLocation, kind: str) -> None:
    if prompt.workspace or prompt.files or any(check.needs_workspace for check in prompt.checks):
        raise location.error(f"the {kind} agent has no workspace. Put the text in `input`, or use kind: claude-code.")
    if any(turn.split()[0] == "/compact" for turn in prompt.input):
        raise location.error("only Claude Code can /compact. Remove that turn, or use kind: claude-code.")


def _check_tasks(
    variants: dict[str, Variant],
    prompts: dict[str, Prompt],
    specs: PromptSpecs,
    spec: ExperimentSpec,
    root: SourceLocation,
) -> None:
    if spec.limits.given():
        raise (root / "limits").error("a Harbor task has its own limits. Change them with the agent's `arguments`.")
    for name, (prompt, location) in specs.items():
        task = prompts[name].task
        if not task and not all(variant.agent.job for variant in variants.values()):
            raise location.error("Harbor runs only its own tasks. Name a task's or a dataset's folder.")
        has_file_check = any(check.needs_workspace for check in prompt.checks)
        if prompt.workspace or prompt.files or prompt.limits.given() or has_file_check:
            raise location.error("a Harbor task has its own files, tests and limits. Put these in the task.")
        if task:
            with location.locate_errors():
                for variant in variants.values():
                    _check_task(name, task, len(prompt.input), variant)


def _check_task(name: str, task: HarborTask, steps: int, variant: Variant) -> None:
    agent = variant.agent
    if variant.workspace and not (task.workdir or agent.workdir):
        raise ValueError(f"{name} doesn't say where its agent works. Give the agent's `workdir`, such as /app.")
    # Harbor moves Claude Code's config folder after each step, and Docker makes a mount's parents root's.
    is_mounted = variant.settings or any(not path.startswith("skills/") for path in variant.config)
    if is_mounted and (steps > 1 or not task.is_root):
        why = "has several steps" if steps > 1 else "doesn't run as root"
        raise ValueError(f"{name} {why}, so a user's configuration can't reach it. Use `claude_md` or `files`.")
    if task.variables and {"--yes", "-y"}.isdisjoint(agent.arguments):
        raise ValueError(
            f"{name} wants {listing(task.variables)} from this machine. To allow that, give the agent "
            "`arguments: --yes`, and name them in its `env`."
        )
