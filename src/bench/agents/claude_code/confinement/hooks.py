"""Holding hooks to the agent's sandbox, since the agent can edit the scripts and settings that they use.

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
# For those that don't exist yet: this keeps a new settings file or skill from taking effect during the run.
NO_NEW_SETTINGS = {"hooks": {"ConfigChange": [{"hooks": [{"type": "command", "command": "exit 2"}]}]}}


def confining_script(bounds: Permissions, env_file: str) -> str:
    """Write a script that runs its argument with the rights and variables of the agent's shell."""
    hidden, config = bounds.context.unreadable, bounds.config
    confinement = Confinement.of_a_run(bounds.folder, bounds.agent.sandbox, hidden, bounds.programs)
    scripts = files_named_in(_scripts(bounds), [SYSTEM_TMP, *hidden])
    confinement.set("read", bounds.folder / "plugins", *scripts)
    for script in (path for path in scripts if Path.home() in path.parents):
        link(bounds.home, str(script.relative_to(Path.home())), script)
    if bounds.in_own_config:
        shown = [path for path in config.iterdir() if not is_private(path, config)]
        confinement.set("read", *shown, *(path.resolve() for path in (*shown, *config.glob("skills/*"))))
    else:  # hooks keep their logs and state there
        confinement.set("write", config)
        confinement.set("read", *(config / name for name in OBEYED))
    confinement.set("read", *(bounds.workspace / name for name in OBEYED_IN_WORKSPACE))
    confinement.set("hidden", *bounds.secret)
    unset = sorted(bounds.unset | set(filter(PROXY.fullmatch, bounds.shell.dropped)))
    lines = [
        f"unset {' '.join(filter(str.isidentifier, unset))}",
        f". {shlex.quote(env_file)}",
        f'exec {shlex.join(confinement.command())} /bin/sh -c "$1"',
    ]
    return "".join(f"{line}\n" for line in lines)


def _scripts(bounds: Permissions) -> list[str]:
    """List the scripts and programs that hooks name. Unlike any data, these stay readable wherever they are."""
    text = " ".join(command for settings in bounds.all_settings for command in commands_in(settings))
    text = re.sub(r"(?<![\w/])~(?=/)|\$HOME\b|\$\{HOME\}", lambda _: str(Path.home()), text)
    quoted = re.findall(r""""([^"]+)"|'([^']+)'""", text)
    words = [*re.findall(r"""[^\s"';&|<>()=]+""", text), *map("".join, quoted)]
    sourced = re.findall(r"""(?:^|[\s;&])(?:source|\.) +["']?([^\s"';&]+)""", text)  # that is how keys are loaded
    return [word for word in words if word not in sourced and (word.endswith(SCRIPTS) or os.access(word, os.X_OK))]
