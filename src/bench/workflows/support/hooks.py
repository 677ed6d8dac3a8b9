"""Finding the hooks that a batch would run."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from bench.agents.claude_code.hook_settings import hooks_in
from bench.content.files import CONFIG_FOLDER, BlobRef, user_config_folder
from bench.content.yaml_reader import read_claude_json
from bench.experiment.loading.variants.config_folder import markdown_files
from bench.experiment.loading.variants.installed_plugins import install_folders
from bench.experiment.model import Experiment
from bench.instructions.markdown import front_matter

WITH_FRONT_MATTER = ("skills", "agents", "commands")
JSON_FILES = ("settings.json", "settings.local.json", "hooks/hooks.json", ".claude-plugin/plugin.json")
MAY_HOLD_HOOKS = re.compile(
    rf"(\.claude/|plugins/.*/|skills/[^/]+/)?({'|'.join(JSON_FILES)}|({'|'.join(WITH_FRONT_MATTER)})/.*\.md)"
)


def hooks_that_will_run(experiment: Experiment) -> dict[str, list[str]]:
    """Map each hook to the variants or workspaces that bring it."""
    owners_by_hook: dict[str, list[str]] = {}
    for owner, text in dict.fromkeys(_sources(experiment)):
        for event, hook in _hooks(text):
            action = hook.get("command") or hook.get("url") or hook.get("prompt")
            description = f"{event}: {action}".replace(CONFIG_FOLDER, "~/.claude")
            owners = owners_by_hook.setdefault(description, [])
            if owner not in owners:
                owners.append(owner)
    return owners_by_hook


def own_hook_without_a_shell() -> str | None:
    """Find a hook with `args` in the user's real files. Nothing can confine one that bench doesn't deliver."""
    hooks = (hook for text in _own_texts() for _, hook in _hooks(text))
    return next((str(hook.get("command")) for hook in hooks if "args" in hook), None)


def _hooks(text: str) -> list[tuple[str, dict[str, Any]]]:
    with suppress(ValueError, AttributeError):  # Claude Code reports what is malformed
        events = (front_matter(text) or json.loads(text)).get("hooks", {})
        return [(event, hook) for event, groups in events.items() for hook in hooks_in({"hooks": {event: groups}})]
    return []


def _sources(experiment: Experiment) -> Iterator[tuple[str, str]]:
    """Yield each text that may define hooks, with its owner."""
    trees: list[tuple[str, Mapping[str, BlobRef | None]]] = []
    trees += [("a workspace", workspace.files) for workspace in experiment.workspaces.values()]
    trees += [("a workspace", prompt.files) for prompt in experiment.prompts.values()]
    for name, variant in experiment.variants.items():
        yield name, json.dumps(variant.settings)
        trees += [(name, variant.config), (name, variant.workspace)]
        trees += [(name, tree) for tree in variant.plugins.values()]
    for owner, tree in trees:
        for path, file in tree.items():
            if file and MAY_HOLD_HOOKS.fullmatch(path):
                yield owner, experiment.contents.text(file).replace("\r\n", "\n")
    if experiment.isolation == "swap":
        yield from (("your configuration", text) for text in _own_texts())


def _own_texts() -> Iterator[str]:
    config = user_config_folder()
    plugins = install_folders(config, read_claude_json(config / "settings.json").get("enabledPlugins"))
    for root in (config, *filter(None, plugins.values())):
        paths = [root / name for name in JSON_FILES if (root / name).is_file()]
        paths += [path for name in WITH_FRONT_MATTER for path in markdown_files(root / name).values()]
        yield from (path.read_text("utf-8-sig", "replace") for path in paths)
