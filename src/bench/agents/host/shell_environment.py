"""The environment variables of a run's commands: the agent's, the checks' and `setup`."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from bench.agents.credentials import OWN_KEYS
from bench.agents.host.private_home import PROGRAM_FOLDERS, TOOLCHAIN_VARIABLES
from bench.agents.host.sandbox import is_confining
from bench.content.files import Overlay, overlaid
from bench.experiment.model import Experiment, Prompt, Variant
from bench.experiment.project_config import settings_env
from bench.experiment.schema.experiment import Sandbox
from bench.experiment.secrets.placeholders import PLACEHOLDER, Secrets, expanded, holds_secret
from bench.store.records import Transcript

# These would lead a tool out of the private home, or to the user's own checkout.
LEADS_OUTSIDE = re.compile(
    r"XDG_\w+_HOME|VIRTUAL_ENV\w*|GIT_DIR|CARGO_(HOME|TARGET_DIR)|GO(PATH|BIN|CACHE|MODCACHE|ENV)|PNPM_HOME"
    r"|UV_PROJECT_ENVIRONMENT|(PIP|UV|POETRY|BUN_INSTALL)_CACHE_DIR|CCACHE_DIR|YARN_CACHE_FOLDER|(?i:npm_config_cache)"
)
# All that commands get of the user's variables, besides the toolchains' and those that `env` names.
HARMLESS = re.compile(
    r"PATH|HOME|TMPDIR|USER|LOGNAME|SHELL|TERM|LANG|LANGUAGE|LC_\w+|TZ|CI|NO_COLOR|CC|CXX|PKG_CONFIG_PATH"
    r"|LD_LIBRARY_PATH|(PYENV|NODENV|RBENV)_VERSION|RUSTUP_TOOLCHAIN|GOTOOLCHAIN"
)
SET_BY_THE_SHELL = {"PWD", "OLDPWD", "SHLVL", "_"}
PROXY = re.compile(r"(?i:(https?|all|no)_proxy)")
MODEL_ACCESS = re.compile(r"(ANTHROPIC_|CLAUDE)\w*")
WORKSPACE_PROGRAMS = (".venv/bin", "node_modules/.bin")


@dataclass(frozen=True)
class ShellEnvironment:
    """How a command's variables differ from bench's own."""

    added: dict[str, str]
    withheld: set[str]  # all of the user's that aren't known to be harmless
    dropped: set[str]  # removed too, but never suggested to the user, since they would lead outside the run

    def applied_to(self, env: Mapping[str, str]) -> dict[str, str]:
        removed = self.withheld | self.dropped
        return {name: value for name, value in env.items() if name not in removed} | self.added


def shell_environment(
    experiment: Experiment, variant: Variant, prompt: Prompt, folder: Path, secrets: Secrets
) -> ShellEnvironment:
    """Work out the variables for the agent's shell and for checks. `folder` holds the workspace and the home."""
    added = _tool_variables(folder)
    is_offline = variant.agent.sandbox and not Sandbox.of(variant.agent.sandbox).network
    if is_offline:  # each of these checks would show as a denied call
        added |= {"npm_config_update_notifier": "false", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    if is_offline and (folder / "workspace/.venv").is_dir():  # or `uv run` would try to install the project again
        added["UV_NO_SYNC"] = "1"
    added |= expanded(prompt.env | variant.env)
    added["PATH"] = _run_path(added.get("PATH", os.environ.get("PATH", os.defpath)), experiment, folder)
    unwanted = {name for name in os.environ if not _is_harmless(name)} | secrets.variables
    if not is_confining(variant.agent.sandbox):  # a sandbox has a proxy of its own
        unwanted = {name for name in unwanted if not PROXY.fullmatch(name)}
    unwanted -= added.keys()
    dropped = {name for name in unwanted if LEADS_OUTSIDE.fullmatch(name) or PROXY.fullmatch(name)}
    return ShellEnvironment(added, unwanted - dropped, dropped)


def _is_harmless(name: str) -> bool:
    return bool(HARMLESS.fullmatch(name)) or name in TOOLCHAIN_VARIABLES or name in SET_BY_THE_SHELL


def for_checks(
    experiment: Experiment, variant: Variant, prompt: Prompt, folder: Path, secrets: Secrets
) -> ShellEnvironment:
    """Work out the variables for checks: the shell's, with the project's own `env` settings.

    A variant that removes those settings is still graded with them, like the others.
    """
    shell = shell_environment(experiment, variant, prompt, folder, secrets)
    own = _project_env(experiment, variant, prompt)
    hidden = {name for name, value in own.items() if holds_secret(name, value) or PLACEHOLDER.search(value)}
    shown = {name: value for name, value in own.items() if name not in hidden}
    added = shown | shell.added
    return ShellEnvironment(added, (shell.withheld | hidden) - added.keys(), shell.dropped - added.keys())


def for_setup(experiment: Experiment, folder: Path) -> dict[str, str]:
    """Return the variables for `setup`. It gets the user's registry settings and tokens, but no model's key."""
    agents = [variant.agent for variant in experiment.variants.values()]
    agents += [judge.agent for judge in experiment.scoring.judge.members]
    keys = {agent.api_key_env for agent in agents}
    keys |= {agent.traits.provider.key_variable for agent in agents}
    keys |= {name for program, names in OWN_KEYS.items() for name in names if any(one.runs(program) for one in agents)}
    env = {
        name: value
        for name, value in os.environ.items()
        if name not in keys and not LEADS_OUTSIDE.fullmatch(name) and not MODEL_ACCESS.fullmatch(name)
    }
    env |= _tool_variables(folder, env.get("MAVEN_OPTS", "")) | expanded(experiment.env)
    return env | {"PATH": _run_path(env.get("PATH", os.defpath), experiment, folder)}


def _project_env(experiment: Experiment, variant: Variant, prompt: Prompt) -> dict[str, str]:
    changed: Overlay = {path: file for path, file in variant.workspace.items() if file}
    return settings_env(overlaid(experiment.start_files(prompt), changed), experiment.contents)


def _tool_variables(folder: Path, maven_options: str = "") -> dict[str, str]:
    """Return the variables that keep build tools and their caches inside the run's folder."""
    home = folder / "home"
    return {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(home / ".cache"),
        "GOMODCACHE": str(home / "go/pkg/mod"),  # whatever the user's `go env` says
        # Java takes the home folder from the system, and not from HOME.
        "MAVEN_OPTS": f"{maven_options} -Duser.home={home}".strip(),
        "GRADLE_USER_HOME": str(home / ".gradle"),
        # Elsewhere these name an environment after the workspace's path, which differs in each run.
        "POETRY_VIRTUALENVS_IN_PROJECT": "true",
        "PIPENV_VENV_IN_PROJECT": "1",
        "MISE_TRUSTED_CONFIG_PATHS": str(folder),
    }


def _run_path(search_path: str, experiment: Experiment, folder: Path) -> str:
    first = [folder / "workspace" / name for name in WORKSPACE_PROGRAMS]
    last = [folder / "home" / name for name in PROGRAM_FOLDERS]
    return os.pathsep.join(map(str, (*first, *program_folders(experiment, search_path), *last)))


def program_folders(experiment: Experiment, search_path: str | None = None) -> list[Path]:
    """List the PATH without bench's virtual environment and the user's own, which run other code than the run's."""
    environments = {os.environ.get("VIRTUAL_ENV"), sys.prefix if sys.prefix != sys.base_prefix else None}
    unwanted = {Path(environment, "bin") for environment in environments if environment}
    for workspace in experiment.workspaces.values():
        if workspace.origin:
            unwanted |= {Path(workspace.origin, name) for name in (*WORKSPACE_PROGRAMS, "venv/bin")}
    entries = search_path.split(os.pathsep) if search_path else os.get_exec_path()
    folders = [Path(entry) for entry in entries if entry and Path(entry) not in unwanted]
    folders.append(Path(sys.base_prefix, "bin"))  # so that there is always a python3
    return list(dict.fromkeys(folders))


def variables_needed(withheld: Iterable[str], command: str, failure: str) -> list[str]:
    """Find the withheld variables that a command uses, or that its error names."""
    used = set(re.findall(r"""(?:\$\{?|env\w*\W{1,3}(?:get\W{1,2})?)(\w+)""", command))
    named = set(re.findall(r"\w+", failure))
    return sorted(name for name in withheld if name in used or name in named)


def notes_on_withheld(transcript: Transcript, withheld: Collection[str]) -> list[str]:
    names: set[str] = set()
    for call in transcript.tool_calls:
        command = (call.input or {}).get("command")
        if command:
            names.update(variables_needed(withheld, str(command), call.text if call.failed else ""))
    return [withheld_note("a command of the agent's", sorted(names))] if names else []


def withheld_note(who: str, names: Iterable[str]) -> str:
    listed = ", ".join(names)
    return f"{who} may need {listed}, which bench withholds. To pass that on, add `env: [{listed}]`"
