"""A variant while it is being put together from its parent, a config folder and its own keys."""

import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from bench.content.files import Overlay, Tree
from bench.content.yaml_reader import SourceLocation
from bench.instructions.imports import Instruction

# Settings that would send one variant to another account or endpoint than the rest.
CREDENTIAL_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "forceLoginMethod", "forceLoginOrgUUID")
CREDENTIAL_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_CUSTOM_HEADERS",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_VERTEX",
)


class Installation(NamedTuple):
    """A plugin from a marketplace."""

    id: str  # name@marketplace
    folder: str  # in the config folder
    source: dict[str, Any]  # of the marketplace
    catalogue: dict[str, Any]  # its marketplace.json, without the entries
    entry: dict[str, Any]


@dataclass
class VariantBuilder:
    agent: dict[str, Any]
    group: str | None = None
    patches: list[str] = field(default_factory=list)
    setup: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    project_config: bool | None = None
    texts: dict[str, Instruction] = field(default_factory=dict)  # the two CLAUDE.md files and system prompts, by key
    rules: dict[str, Instruction] = field(default_factory=dict)
    skills: dict[str, Tree] = field(default_factory=dict)
    subagents: dict[str, Tree] = field(default_factory=dict)
    plugins: dict[str, Tree] = field(default_factory=dict)
    installed: dict[str, Installation] = field(default_factory=dict)  # those of the plugins that `from` brought
    other_config: Tree = field(default_factory=dict)
    files: Overlay = field(default_factory=dict)
    named_instructions: dict[str, Instruction] = field(default_factory=dict)  # such as AGENTS.md, among the files
    elsewhere: Overlay = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    mcp_servers: dict[str, Any] = field(default_factory=dict)
    drops: dict[str, SourceLocation] = field(default_factory=dict)
    removals: dict[str, SourceLocation] = field(default_factory=dict)  # paths that some workspace must have
    config_folder: Path | None = None  # of `from`
    origins: dict[str, Path] = field(default_factory=dict)  # these three are as in a Variant
    named: dict[str, list[str]] = field(default_factory=dict)
    optional: set[str] = field(default_factory=set)
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def copy(self) -> "VariantBuilder":
        return VariantBuilder(**{key: copy.copy(value) for key, value in vars(self).items()})

    def add_settings(self, settings: dict[str, Any]) -> None:
        """Merge in settings, except those that choose credentials."""
        env = settings.get("env")
        removed: dict[str, Any] = dict.fromkeys(key for key in CREDENTIAL_SETTINGS if key in settings)
        variables = [name for name in CREDENTIAL_VARIABLES if isinstance(env, dict) and name in env]
        for key in [*removed, *(f"env.{name}" for name in variables)]:
            self.left_out.append(f"the setting {key} (credentials come only from the environment or your login)")
        if variables:
            removed["env"] = dict.fromkeys(variables)
        self.settings = patched(patched(self.settings, settings), removed)


def patched(base: Any, patch: Any) -> Any:
    """Apply a JSON merge patch: mappings merge, null removes, and anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = patched(merged.get(key), value)
    return merged
