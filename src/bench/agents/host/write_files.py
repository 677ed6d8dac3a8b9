"""Writes frozen files where an agent will find them."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bench.agents.protocol import AgentError
from bench.content.files import CONFIG_FOLDER, BlobRef, BlobStore
from bench.experiment.secrets.placeholders import Secrets

# Agents look for these in every folder above the workspace. A repository would show its branch and files.
INHERITED = ["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "GEMINI.md", ".git", ".mcp.json"]
INHERITED += [f".claude/{name}" for name in ("CLAUDE.md", "rules", "skills", "agents", "commands")]


def check_ancestors(folder: Path) -> None:
    """Stop if a folder above the run has a file that an agent would load."""
    for parent in folder.parents:
        for name in INHERITED:
            if os.access(f"{parent}/{name}", os.F_OK):
                raise AgentError(
                    "wrong_load",
                    f"{parent / name} would leak into every run, because an agent loads files from the folders above "
                    f"its workspace. Set TMPDIR to a folder outside {parent}.",
                )


def content_of(file: BlobRef, contents: BlobStore, secrets: Secrets) -> bytes:
    """Read a frozen file, with its secrets put back in."""
    if file.kind == "concealed":
        return secrets.reveal_json(contents.text(file)).encode()
    return contents.read(file.digest)


def filled_in(value: Any, config: Path | str, secrets: Secrets) -> Any:
    """Put a run's config folder and the secrets into settings or MCP servers."""
    escaped_config = json.dumps(str(config))[1:-1]
    text = json.dumps(value).replace(CONFIG_FOLDER, escaped_config)
    return secrets.reveal(json.loads(text))


def write_tree(
    tree: Mapping[str, BlobRef | None],
    root: Path,
    contents: BlobStore,
    secrets: Secrets,
    edit: Callable[[bytes], bytes] = bytes,
) -> None:
    """Write the tree's files under `root`, and remove those that are None in it.

    Whatever is in the way is replaced. An agent may have left a link there, so nothing is written through one.
    """
    root.mkdir(parents=True, exist_ok=True)
    folders = {""}

    def make_folder(name: str) -> None:
        if name not in folders:
            make_folder(name.rpartition("/")[0])
            if (root / name).is_symlink() or not (root / name).is_dir():
                remove(root / name)
                (root / name).mkdir()
            folders.add(name)

    for name, file in tree.items():
        if file is None and (root / name).parent.resolve().is_relative_to(root.resolve()):
            remove(root / name)
    for name, file in tree.items():
        if file is None:
            continue
        if file.kind == "folder":
            make_folder(name)
            continue
        make_folder(name.rpartition("/")[0])
        path = root / name
        remove(path)
        if file.kind == "link":
            path.symlink_to(contents.text(file))
        else:
            path.write_bytes(edit(content_of(file, contents, secrets)))
        if file.kind == "executable":
            path.chmod(0o755)


def remove(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if path.is_symlink() or not path.is_dir():
        path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():  # build tools leave read-only folders
        subprocess.run(["chmod", "-R", "u+rwx", path], capture_output=True)
        shutil.rmtree(path, ignore_errors=True)
