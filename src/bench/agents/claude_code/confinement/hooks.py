"""Holds hooks to the agent's sandbox, since the agent can edit the scripts and settings that they use.

Claude Code starts each hook through prefix.sh, which passes it to the script that is written here.
"""

import os
import re
import shlex
from pathlib import Path

from bench.agents.claude_code.confinement.permissions import Permissions
from bench.agents.claude_code.hook_settings import commands_in
from bench.agents.host.private_home import link
from bench.agents.host.readable_folders import files_named_in
from bench.agents.host.sandbox import Confinement
from bench.agents.host.shell_environment import PROXY
from bench.agents.host.temporary import SYSTEM_TMP
from bench.experiment.loading.variants.config_files import is_private

SCRIPTS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
# Claude Code would obey these outside the sandbox, so a hook can't change them either.
OBEYED = ("settings.json", "settings.local.json", "agents", "commands")
OBEYED_IN_WORKSPACE = (".git/config", ".git/hooks", ".mcp.json", *(f".claude/{name}" for name in OBEYED))
# Files that don't exist yet can't be made read-only. This hook keeps a new settings file or skill from taking effect.
NO_NEW_SETTINGS = {"hooks": {"ConfigChange": [{"hooks": [{"type": "command", "command": "exit 2"}]}]}}


def confining_script(permissions: Permissions, env_file: str) -> str:
    """Return a script that runs its argument with the rights and variables of the agent's shell."""
    hidden = permissions.context.unreadable
    config = permissions.config
    confinement = Confinement.of_a_run(permissions.folder, permissions.agent.sandbox, hidden, permissions.programs)
    scripts = files_named_in(_scripts(permissions), [SYSTEM_TMP, *hidden])
    confinement.set("read", permissions.folder / "plugins", *scripts)
    for script in scripts:
        if Path.home() in script.parents:
            link(permissions.home, str(script.relative_to(Path.home())), script)
    if permissions.in_own_config:
        shown = [path for path in config.iterdir() if not is_private(path, config)]
        link_targets = [path.resolve() for path in (*shown, *config.glob("skills/*"))]
        confinement.set("read", *shown, *link_targets)
    else:  # hooks keep their logs and state there
        confinement.set("write", config)
        confinement.set("read", *(config / name for name in OBEYED))
    confinement.set("read", *(permissions.workspace / name for name in OBEYED_IN_WORKSPACE))
    confinement.set("hidden", *permissions.secret_files)
    proxy_variables = {name for name in permissions.shell.dropped if PROXY.fullmatch(name)}
    unset = [name for name in sorted(permissions.unset | proxy_variables) if name.isidentifier()]
    lines = [
        f"unset {' '.join(unset)}",
        f". {shlex.quote(env_file)}",
        f'exec {shlex.join(confinement.command())} /bin/sh -c "$1"',
    ]
    return "".join(f"{line}\n" for line in lines)


def _scripts(permissions: Permissions) -> list[str]:
    """List the scripts and programs that hooks name. Unlike data files, these stay readable wherever they are."""
    text = " ".join(command for settings in permissions.all_settings for command in commands_in(settings))
    text = re.sub(r"(?<![\w/])~(?=/)|\$HOME\b|\$\{HOME\}", lambda _: str(Path.home()), text)
    quoted = re.findall(r""""([^"]+)"|'([^']+)'""", text)
    words = [*re.findall(r"""[^\s"';&|<>()=]+""", text), *map("".join, quoted)]
    sourced = re.findall(r"""(?:^|[\s;&])(?:source|\.) +["']?([^\s"';&]+)""", text)  # such files often hold keys
    return [word for word in words if word not in sourced and (word.endswith(SCRIPTS) or os.access(word, os.X_OK))]
