"""Refusing a prompt that the experiment's kind of agent can't run as it is written."""

from bench.content.yaml_reader import SourceLocation
from bench.experiment.loading.prompts import PromptSpecs
from bench.experiment.model import HarborTask, Prompt, Variant
from bench.experiment.schema.experiment import ExperimentSpec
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
    kinds = {variant.agent.kind for variant in variants.values() if not variant.agent.traits.has_workspace}
    for one, place in [(experiment, root), *specs.values()] if kinds else ():
        if key := next((key for key in ("setup", "env") if getattr(one, key)), None):
            raise (place / key).error(f"the {min(kinds)} agent can't use `{key}`. Remove it, or use another `kind`.")
    is_plain = any(variant.agent.traits.is_direct for variant in variants.values())
    for spec, place in specs.values() if is_plain else ():
        if spec.workspace or spec.files or any(check.needs_workspace for check in spec.checks):
            raise place.error("the messages agent has no workspace. Put the text in `input`, or use kind: claude-code.")
        if any(turn.split()[0] == "/compact" for turn in spec.input):
            raise place.error("only Claude Code can /compact. Remove that turn, or use kind: claude-code.")


def _check_tasks(
    variants: dict[str, Variant],
    prompts: dict[str, Prompt],
    specs: PromptSpecs,
    spec: ExperimentSpec,
    root: SourceLocation,
) -> None:
    if spec.limits.given():
        raise (root / "limits").error("a Harbor task has its own. Change them with the agent's `arguments`.")
    for name, (prompt, place) in specs.items():
        if not (task := prompts[name].task) and not all(variant.agent.job for variant in variants.values()):
            raise place.error("Harbor runs only its own tasks. Name a task's or a dataset's folder.")
        has_file_check = any(check.needs_workspace for check in prompt.checks)
        if prompt.workspace or prompt.files or prompt.limits.given() or has_file_check:
            raise place.error("a Harbor task has its own files, tests and limits. Put these in the task.")
        with place.locate_errors():
            for variant in variants.values():
                if task:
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
