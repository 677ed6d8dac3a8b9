"""Saying what differs: between two variants, and between an experiment and its frozen self."""

from collections.abc import Iterable
from typing import Any

from bench.content.files import BlobRef
from bench.experiment.model import Experiment, Variant
from bench.experiment.schedule import PlannedRun
from bench.text import listing

REMOVED = "(removed)"


def parts(variant: Variant) -> dict[str, Any]:
    """A variant as named parts, each a File, a text or a JSON value."""
    found: dict[str, Any] = {f"user {path}": file for path, file in variant.config.items()}
    found |= {f"workspace {path}": file or REMOVED for path, file in variant.workspace.items()}
    found |= variant.elsewhere
    found |= {f"plugin {name}/{path}": file for name, tree in variant.plugins.items() for path, file in tree.items()}
    found |= {f"setting {key}": value for key, value in variant.settings.items()}
    found |= {f"MCP server {name}": server for name, server in variant.mcp_servers.items()}
    found |= {f"agent.{key}": value for key, value in variant.behaviour()["agent"].items()}
    found |= {f"patch {number}": patch for number, patch in enumerate(variant.patches, 1)}
    found |= {f"env.{name}": value for name, value in variant.env.items()}
    found |= {} if variant.project_config else {"the project's configuration": REMOVED}
    found |= {f"the project's section {name!r}": REMOVED for name in variant.project_drops}
    found |= {"a hook's or server's script": variant.scripts} if "scripts" in variant.behaviour() else {}
    texts = {key: getattr(variant, key) for key in ("system_prompt", "append_system_prompt", "setup")}
    return found | {key: text for key, text in texts.items() if text is not None}


def differences(before: dict[str, Any], after: dict[str, Any]) -> dict[str, tuple[BlobRef | Any, BlobRef | Any]]:
    return {key: (before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)}


def kind_of_change(before: object, after: object) -> str:
    if before is None and after != REMOVED:
        return "added"
    return "removed" if after in (None, REMOVED) else "changed"


def list_changes(baseline: Variant, variant: Variant) -> list[str]:
    changed = differences(parts(baseline), parts(variant))
    return [f"{part} {kind_of_change(*values)}" for part, values in changed.items()]


def describe_changes(frozen: Experiment, live: Experiment, stranded: Iterable[PlannedRun]) -> str:
    """Why finished runs have no place in the live experiment."""
    slots = list(stranded)
    changes = [] if frozen.isolation == live.isolation else [f"isolation is now {live.isolation}"]
    if any(planned_run.sample > live.samples for planned_run in slots):
        changes.append(f"samples fell from {frozen.samples} to {live.samples}")
    for name in sorted({planned_run.variant for planned_run in slots}):
        if name not in live.variants:
            changes.append(f"the variant {name!r} is gone")
        elif changed := differences(parts(frozen.variants[name]), parts(live.variants[name])):
            changes.append(f"{listing(changed, 3)} changed in the variant {name!r}")
    for name in sorted({planned_run.prompt for planned_run in slots}):
        if name not in live.prompts:
            changes.append(f"the prompt {name!r} is gone")
        elif changed := differences(frozen.prompts[name].behaviour(), live.prompts[name].behaviour()):
            changes.append(f"{listing(changed)} changed in the prompt {name!r}")
    return listing(changes, most=4, separator="; ")
