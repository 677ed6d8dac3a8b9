"""The ways in which users' files spell their config folder. In a run, each of them means the variant's frozen copy."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bench.content.files import CONFIG_FOLDER, locate, user_config_folder

HOME_SPELLINGS = ("~", "$HOME", "${HOME}")
DEFAULT_SPELLINGS = tuple(f"{home}/.claude" for home in HOME_SPELLINGS)
ANYONES_FOLDER = r"(?:/Users/[\w.-]+|/home/[\w.-]+|/root)/\.claude"  # dotfiles keep the paths of another machine
HOME_MENTION = "@~/.claude"
START = r"(?<![\w.-])"  # of a path in a text
END = r"(?![\w-]|\.\w)"


def spellings_of(path: Path) -> list[str]:
    """List a path as it is and through its links, each also from the home folder."""
    paths = dict.fromkeys((path, path.resolve()))
    in_home = [form.relative_to(Path.home()) for form in paths if Path.home() in form.parents]
    return [*map(str, paths), *(f"{home}/{inner}" for inner in in_home for home in HOME_SPELLINGS)]


def _folder_spellings(folder: Path) -> list[str]:
    folders = dict.fromkeys((folder, user_config_folder(), Path.home() / ".claude"))
    return [spelling for path in folders for spelling in spellings_of(path)]


def _any_of(spellings: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))


def reference_pattern(folder: Path) -> re.Pattern[str]:
    """Make a pattern for paths into the config folder, whose group is the first name inside it."""
    spelled = rf"{_any_of(_folder_spellings(folder))}|{ANYONES_FOLDER}|\$\{{?CLAUDE_CONFIG_DIR\}}?|\$HOME\"/\.claude"
    return re.compile(rf"(?:{spelled})\}}?\"?/([\w.-]*\w)")


def in_config_folder(path: Path, folder: Path) -> Path | None:
    """Give a path relative to the config folder, if it lies in any spelling of that."""
    for spelling in (*_folder_spellings(folder), *re.findall(f"^{ANYONES_FOLDER}", str(path))):
        if path.is_relative_to(spelling):
            return path.relative_to(spelling)
    return None


def redirects_for(texts: Iterable[str], folder: Path, moved: Mapping[str, Path]) -> dict[str, str]:
    """Find the spellings in these texts that would lead a run to live files, and what to write in their place.

    `moved` has the files that come from outside the folder, by their path in it. `~/.claude` itself can stay, since a
    run's programs have a home of their own. Only in an @mention does Claude Code expand it, to the real home.
    """
    known = {spelling: CONFIG_FOLDER for spelling in _folder_spellings(folder) if spelling not in DEFAULT_SPELLINGS}
    known[HOME_MENTION] = f"@{CONFIG_FOLDER}"
    for inner, path in moved.items():
        known |= dict.fromkeys(spellings_of(path), f"{CONFIG_FOLDER}/{inner}")
    known[CONFIG_FOLDER] = CONFIG_FOLDER
    pattern = re.compile(f"{START}(?:{_any_of(known)}|{ANYONES_FOLDER}){END}")
    used = {spelling for text in texts for spelling in pattern.findall(text)}
    return {spelling: known.get(spelling, CONFIG_FOLDER) for spelling in sorted(used)}


def redirected(data: bytes, redirects: Mapping[str, str], config: Path | str) -> bytes:
    """Rewrite a file for a run whose config folder is `config`."""
    if b"\0" in data or not any(spelling.encode() in data for spelling in redirects):
        return data
    text = data.decode(errors="surrogateescape")
    text = re.sub(
        f"{START}(?:{_any_of(redirects)}){END}",
        lambda match: redirects[match[0]].replace(CONFIG_FOLDER, str(config)),
        text,
    )
    return text.encode(errors="surrogateescape")


def redirected_settings(settings: dict[str, Any], folder: Path, moved: Mapping[str, Path]) -> dict[str, Any]:
    """Write CONFIG_FOLDER for the folder in settings or MCP servers. Permission rules keep their `~`, as calls do."""
    result = {}
    for key, value in settings.items():
        text = json.dumps(value, ensure_ascii=False)
        redirects = redirects_for([text], folder, moved)
        if key != "permissions":
            redirects |= dict.fromkeys(DEFAULT_SPELLINGS, CONFIG_FOLDER)
        result[key] = json.loads(redirected(text.encode(errors="replace"), redirects, CONFIG_FOLDER))
    return result


def locate_import(name: str, beside: Path, folder: Path) -> tuple[Path, str | None]:
    """Find the file that an import means, and its path in the config `folder` if it lies there."""
    path = locate(name, beside)
    if name.startswith(("~", "/")) or path.is_relative_to(folder):
        inner = in_config_folder(path, folder)
        if inner:
            return folder / inner, str(inner)
    return path, None
