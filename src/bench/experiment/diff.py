"""Saying what differs: between two variants, and between an experiment and its frozen self."""

from collections.abc import Iterable
from typing import Any

from bench.content.files import BlobRef
from bench.experiment.model import Experiment, Variant
from bench.experiment.schedule import PlannedRun
from bench.text import listing

REMOVED = "(removed)"


def parts(variant: Variant) -> dict[str, Any]:
    """Split a variant into named parts. Each is a BlobRef, a text or a JSON value."""
    behaviour = variant.behaviour()
    named: dict[str, Any] = {f"user {path}": file for path, file in variant.config.items()}
    named |= {f"workspace {path}": file or REMOVED for path, file in variant.workspace.items()}
    named |= variant.elsewhere
    for name, tree in variant.plugins.items():
        named |= {f"plugin {name}/{path}": file for path, file in tree.items()}
    named |= {f"setting {key}": value for key, value in variant.settings.items()}
    named |= {f"MCP server {name}": server for name, server in variant.mcp_servers.items()}
    named |= {f"agent.{key}": value for key, value in behaviour["agent"].items()}
    named |= {f"patch {number}": patch for number, patch in enumerate(variant.patches, 1)}
    named |= {f"env.{name}": value for name, value in variant.env.items()}
    if not variant.project_config:
        named["the project's configuration"] = REMOVED
    named |= {f"the project's section {name!r}": REMOVED for name in variant.project_drops}
    if "scripts" in behaviour:
        named["a hook's or server's script"] = variant.scripts
    texts = {key: getattr(variant, key) for key in ("system_prompt", "append_system_prompt", "setup")}
    return named | {key: text for key, text in texts.items() if text is not None}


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
    """Say why the `stranded` runs, which are finished, no longer belong to the live experiment."""
    runs = list(stranded)
    changes = []
    if frozen.isolation != live.isolation:
        changes.append(f"isolation is now {live.isolation}")
    if any(run.sample > live.samples for run in runs):
        changes.append(f"samples fell from {frozen.samples} to {live.samples}")
    for name in sorted({run.variant for run in runs}):
        if name not in live.variants:
            changes.append(f"the variant {name!r} is gone")
            continue
        changed = differences(parts(frozen.variants[name]), parts(live.variants[name]))
        if changed:
            changes.append(f"{listing(changed, 3)} changed in the variant {name!r}")
    for name in sorted({run.prompt for run in runs}):
        if name not in live.prompts:
            changes.append(f"the prompt {name!r} is gone")
            continue
        changed = differences(frozen.prompts[name].behaviour(), live.prompts[name].behaviour())
        if changed:
            changes.append(f"{listing(changed)} changed in the prompt {name!r}")
    return listing(changes, 4, separator="; ")
