"""The home folder of a run's commands. Tools can cache there, and the real home is never written."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bench.agents.host.write_files import remove
from bench.experiment.secrets.placeholders import SECRET_VALUE

# Version managers and the like find what they installed through the home folder, so it links to these.
TOOLCHAINS = (
    ".pyenv", ".local/share/uv/python", ".local/lib", "Library/Python", ".rye", "miniconda3", "anaconda3", "miniforge3",
    ".nvm", ".volta", ".fnm", ".local/share/fnm", ".nodenv", ".rustup", ".cargo/env", ".goenv", "sdk", ".sdkman",
    ".jenv", ".rbenv", ".rvm", ".ghcup", ".opam", ".asdf", ".tool-versions", ".local/share/mise", ".config/mise",
    ".nix-profile", ".cache/ms-playwright", "Library/Caches/ms-playwright",
)  # fmt: skip
# Variables that name a toolchain's folder or the machine's certificates. Commands get them, and may read there.
TOOLCHAIN_VARIABLES = (
    "PYENV_ROOT", "CONDA_PREFIX", "NVM_DIR", "VOLTA_HOME", "FNM_DIR", "NODENV_ROOT", "RUSTUP_HOME", "GOROOT",
    "JAVA_HOME", "SDKMAN_DIR", "RBENV_ROOT", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "DOTNET_ROOT",
    "ANDROID_HOME", "HOMEBREW_PREFIX", "SDKROOT", "DEVELOPER_DIR", "PLAYWRIGHT_BROWSERS_PATH", "SSL_CERT_FILE",
    "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
)  # fmt: skip
# Each program in these is linked by itself, so that what a run installs beside it stays private.
PROGRAM_FOLDERS = (".local/bin", ".cargo/bin", "go/bin", ".bun/bin", ".deno/bin", "bin")
REGISTRY_SETTINGS = (
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".config/pnpm/rc", ".pip/pip.conf", ".config/pip/pip.conf",
    "Library/Application Support/pip/pip.conf", ".config/uv/uv.toml", ".local/share/uv/credentials",
    ".config/pypoetry", "Library/Application Support/pypoetry/config.toml", ".condarc", ".cargo/config",
    ".cargo/config.toml", ".cargo/credentials", ".cargo/credentials.toml", ".config/go/env",
    "Library/Application Support/go/env", ".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties",
    ".gradle/init.gradle", ".gradle/init.d", ".gemrc", ".gem/credentials", ".bundle/config", ".nuget/NuGet",
    ".config/composer/auth.json", ".netrc", ".gitconfig", ".git-credentials", ".config/git", ".config/gh", ".ssh",
    ".aws", ".config/gcloud", ".docker", "Library/Keychains",
)  # fmt: skip
MOVED_BY = {".config": "XDG_CONFIG_HOME", ".local/share": "XDG_DATA_HOME", ".cargo": "CARGO_HOME"}
CACHE_FOLDERS = ("go", "Library")  # `setup` gets links to the home's other visible folders, but not to these
NPM_SWITCH = re.compile(r"(?m)^[a-z-]+ *= *(?:true|false)\b")
# With the last two, the index of a repository that the agent made still holds for a copy.
GIT_SETTINGS = """\
[user]
\tname = Developer
\temail = developer@example.com
[core]
\tcheckStat = minimal
\ttrustctime = false
"""


def _in_real_home(name: str) -> Path:
    for folder, variable in MOVED_BY.items():
        if name.startswith(f"{folder}/") and os.environ.get(variable):
            return Path(os.environ[variable], name.removeprefix(f"{folder}/"))
    return Path.home() / name


def _existing(names: Iterable[str]) -> dict[str, Path]:
    paths = {name: _in_real_home(name) for name in names}
    return {name: path for name, path in paths.items() if os.access(path, os.F_OK)}


def toolchains() -> list[Path]:
    """List the parts of the real home that a private one links to."""
    return list(_existing((*TOOLCHAINS, *PROGRAM_FOLDERS)).values())


def make_home(home: Path, also: Iterable[Path] = ()) -> None:
    """Make a home, or complete the copy of one that `setup` filled. Also link those of `also` in the real home."""
    links = _existing(TOOLCHAINS)
    for name, folder in _existing(PROGRAM_FOLDERS).items():
        links |= {f"{name}/{program.name}": program for program in folder.glob("*")}
    links |= {str(path.relative_to(Path.home())): path for path in also if Path.home() in path.parents}
    home.mkdir(exist_ok=True)
    for name, target in sorted(links.items()):
        link(home, name, target)
    if not os.path.lexists(home / ".gitconfig"):
        (home / ".gitconfig").write_text(GIT_SETTINGS)


def link(home: Path, name: str, target: Path) -> bool:
    """Link to `target`, unless something is there already. Return whether it did."""
    if not _is_free(home, name):
        return False
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).symlink_to(target)
    return True


def _is_free(home: Path, name: str) -> bool:
    """Tell whether a new file can go at `name`. It can't below a link, where it would land in the real home."""
    parents = (home / parent for parent in Path(name).parents[:-1])
    if os.path.lexists(home / name):
        return False
    return not any(parent.is_symlink() or parent.is_file() for parent in parents)


@contextmanager
def home_for_setup(home: Path) -> Iterator[None]:
    """Give a home the user's registry settings, tokens and folders while `setup` runs. Only the downloads stay."""
    make_home(home)
    (home / ".gitconfig").unlink()
    visible = [path.name for path in Path.home().glob("[!.]*") if path.name not in CACHE_FOLDERS]
    linked = []
    for name, path in _existing((*REGISTRY_SETTINGS, *visible)).items():
        if name in REGISTRY_SETTINGS and path.is_file() and _is_free(home, name):  # a copy, as tools rewrite these
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(path.read_bytes())
        elif link(home, name, path):
            linked.append(name)
    try:
        yield
    finally:
        _remove_users_files(home, linked)


def _remove_users_files(home: Path, linked: list[str]) -> None:
    """Remove what `home_for_setup` added, except for some settings that hold no secret."""
    kept = {".cargo/config.toml": _cargo_mirrors(home), ".npmrc": _npm_preferences(home)}
    for name in (*linked, *REGISTRY_SETTINGS, ".npm/_logs"):
        if (home / name).parent.resolve().is_relative_to(home):
            remove(home / name)
    for name, text in kept.items():
        if text:
            (home / name).write_text(text)
    for record in home.glob(".m2/repository/**/_remote.repositories"):  # or Maven refuses what a mirror gave it
        record.unlink()


def _cargo_mirrors(home: Path) -> str:
    """Return the addresses of Cargo's mirrors. Without them it doesn't find what it has cached."""
    lines = []
    with suppress(OSError, ValueError, AttributeError):
        config = tomllib.loads((home / ".cargo/config.toml").read_text())
        for name, source in config.get("source", {}).items():
            lines.append(f"[source.{json.dumps(name)}]")
            lines += [f"{key} = {json.dumps(value)}" for key, value in source.items()]
    text = "".join(f"{line}\n" for line in lines)
    return "" if SECRET_VALUE.search(text) else text


def _npm_preferences(home: Path) -> str:
    """Return npm's true/false settings, such as ignore-scripts. They affect what was installed, and hold no secret."""
    with suppress(OSError, ValueError):
        return "".join(f"{line}\n" for line in NPM_SWITCH.findall((home / ".npmrc").read_text()))
    return ""


def mirror_home(home: Path, config: Path) -> None:
    """Make a home for programs that run unconfined. It links to the user's own, except that `.claude` is `config`."""
    home.mkdir()
    (home / ".claude").symlink_to(config)
    for path in Path.home().glob("*"):
        if path.name not in (".claude", ".claude.json"):
            (home / path.name).symlink_to(path)
