"""A variant's files, laid out for one Claude Code process. This module doesn't import the SDK, which takes a second."""

import json
import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from bench.agents.claude_code.hook_settings import using_a_shell
from bench.agents.host.write_files import write_tree
from bench.agents.protocol import AgentError
from bench.content.files import BlobStore, Tree
from bench.experiment.model import Variant
from bench.experiment.secrets.placeholders import Secrets
from bench.instructions.config_paths import redirected

SETTING_SOURCES: tuple[Literal["user", "project", "local"], ...] = ("user", "project", "local")


@cache
def executable() -> str:
    """Find the Claude Code that the SDK bundles, or else the one on the PATH."""
    sdk = find_spec("claude_agent_sdk")
    assert sdk and sdk.origin
    bundled = Path(sdk.origin).with_name("_bundled") / "claude"
    program = str(bundled) if bundled.is_file() else shutil.which("claude")
    if not program:
        raise AgentError("set_up", "claude-agent-sdk has no Claude Code for this platform. Install it on your PATH.")
    return program


def config_folder(folder: Path) -> Path:
    """Return a run's config folder. It is called .claude, since patterns in users' settings rely on that name."""
    return folder / "config/.claude"


def name_of(path: Path, folder: Path, config: Path) -> str:
    """Turn the path of a run's file into config/…, workspace/… or plugins/…. Any other path stays absolute."""
    for scope, root in (("workspace", folder / "workspace"), ("config", config), ("plugins", folder / "plugins")):
        for spelling in (root, root.resolve()):
            if path.is_relative_to(spelling):
                return f"{scope}/{path.relative_to(spelling)}"
    return str(path)


def write_config(
    variant: Variant, settings: dict[str, Any], folder: Path, contents: BlobStore, secrets: Secrets
) -> None:
    _write(variant.config, config_folder(folder), variant, folder, contents, secrets)
    if settings:
        (config_folder(folder) / "settings.json").write_text(json.dumps(settings))


def write_plugins(variant: Variant, folder: Path, contents: BlobStore, secrets: Secrets) -> list[Path]:
    for name, tree in variant.plugins.items():
        _write(tree, folder / "plugins" / name, variant, folder, contents, secrets)
    return [folder / "plugins" / name for name in variant.plugins]


def _write(tree: Tree, root: Path, variant: Variant, folder: Path, contents: BlobStore, secrets: Secrets) -> None:
    def edit(data: bytes) -> bytes:
        return using_a_shell(redirected(data, variant.redirects, config_folder(folder)))

    write_tree(tree, root, contents, secrets, edit)
