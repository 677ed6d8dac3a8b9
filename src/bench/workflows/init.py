"""`bench init`: a first experiment, made from the user's own configuration and the repository that they are in."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.content.files import locate, read_text, user_config_folder
from bench.content.git import repository_root
from bench.content.yaml_reader import SourceLocation
from bench.errors import InputError
from bench.experiment.builtins import CURRENT_MODEL, DEFAULT_JUDGE_MODEL
from bench.experiment.installers import guess_setup
from bench.experiment.loading.load import resolve
from bench.experiment.loading.project_files import ignored_configuration, listed_by_git, loaded_configuration
from bench.experiment.loading.variants.config_files import LOADED
from bench.experiment.project_config import is_configuration, is_instruction_file
from bench.instructions import markdown
from bench.progress import Observer
from bench.running.executor import swap
from bench.text import listing, slug
from bench.workflows.support.loaded import with_what_loads
from bench.workflows.support.starters import BUNDLED, STYLE_ABLATION, write_experiment

TEMPLATE = """\
# Prove the set-up for free:  bench run experiment.yaml --rehearse
# Then:                       bench run experiment.yaml && bench judge && bench report
name: {name}
agent:
  model: {model}
samples: 1
budget_usd: 10
{workspace}
variants:
  current:
{current}
{ablation}  ungoverned: {ungoverned}

prompts: prompts.jsonl  # general ones; replace them with what you really ask

# Choose these before you look at any result.
primary: words_per_turn
margins:                # a difference this small doesn't matter to you
  words_per_turn: 15
  bold_per_turn: 0.5
  hedges_per_turn: 0.25
setpoints: setpoints.yaml
judge:
  model: {judge}
"""
COMMENTS = {
    "from": "all of your own configuration: CLAUDE.md, rules, skills, subagents, hooks and servers",
    "project_config": "and the project's",
    "files": "what a run would otherwise lack",
}


def init(folder: Path, observer: Observer) -> Path:
    if swap.swapped_paths():
        raise InputError("a running batch has swapped your files. Wait for it, or stop it with Ctrl+C.")
    config = user_config_folder()
    repository = _repository()
    current: dict[str, Any] = {}
    if any((config / name).exists() for name in LOADED):
        current["from"] = _reference(config, folder)
    if repository:
        current |= _in_repository(repository, folder)
    elif Path.cwd() not in (Path.home(), config):
        current |= _in_plain_folder(Path.cwd(), folder)
    if not current:
        observer.say("Found no configuration of yours, so the experiment tests an example: instructions.md.")
    setup = guess_setup({path.name for path in repository.iterdir()}) if repository else {}
    file = write_first_experiment(folder, current, repository, setup)
    if setup:
        observer.say(f"Guessed `setup` from {listing(setup)}: {' && '.join(setup.values())}. Correct it if need be.")
    for command in setup.values():
        program = command.split()[0]
        if not shutil.which(program):
            observer.say(f"`setup` needs {program}, which isn't on your PATH. Install it, or change `setup`.")
    return file


def write_first_experiment(
    folder: Path, current: dict[str, Any], repository: Path | None = None, setup: dict[str, str] | None = None
) -> Path:
    """Write the experiment and its files, and return its path.

    `current` has the baseline's keys; if it is empty, an example is used. `setup` maps lock files to their commands.
    """
    files = {
        "prompts.jsonl": read_text(STYLE_ABLATION / "prompts.jsonl"),
        "setpoints.yaml": read_text(BUNDLED / "setpoints/opus-4.6.yaml"),
    }
    if current:
        texts = _instruction_texts(folder, current, repository)
    else:
        files["instructions.md"] = read_text(STYLE_ABLATION / "instructions.md")
        current = {"user_claude_md": "instructions.md"}
        texts = [files["instructions.md"]]

    workspace = ""
    if repository:
        path = _quoted(_reference(repository, folder))
        workspace = f"\nworkspace: {path}  # each run gets a copy of the repository\n"
    if setup:
        workspace += f"setup: {' && '.join(setup.values())}  # a guess from {listing(setup)}: check it\n"
    ablation = ""
    title = _largest_section(texts)
    if title:
        ablation = f"  no-{slug(title).lower()}:\n    extends: current\n    drop_sections: [{_quoted(title)}]\n"
    files["experiment.yaml"] = TEMPLATE.format(
        name=_quoted(folder.resolve().name or "my-config") if folder.parts else "my-config",
        model=CURRENT_MODEL,
        judge=DEFAULT_JUDGE_MODEL,
        workspace=workspace,
        current="\n".join(_lines(current)),
        ablation=ablation,
        ungoverned="{project_config: false}" if current.get("project_config") else "{}",
    )
    write_experiment(folder, files)
    return folder / "experiment.yaml"


def _repository() -> Path | None:
    """Find the repository that the user is in. One of dotfiles, which holds the home or its .claude, is no project."""
    with suppress(ValueError, OSError):
        root = repository_root(Path.cwd())
        if not Path.home().resolve().is_relative_to(root) and root != user_config_folder().resolve():
            return root
    return None


def _in_repository(root: Path, folder: Path) -> dict[str, Any]:
    """Make the baseline's keys. A workspace has the project's configuration, except for files that git ignores."""
    listed = listed_by_git(root, "--cached", "--others", "--exclude-standard")
    files = _as_files(root, ignored_configuration(root), folder)
    if not files and not any(map(is_configuration, listed)):
        return {}
    keys: dict[str, Any] = {"project_config": True}
    if files:
        keys["files"] = files
    return keys


def _in_plain_folder(root: Path, folder: Path) -> dict[str, Any]:
    """Take only the configuration, since nothing here says which other files are private or installed."""
    names = sorted(path.name for path in root.iterdir() if is_configuration(path.name))
    files = _as_files(root, loaded_configuration(root, names), folder)
    keys: dict[str, Any] = {}
    if "CLAUDE.md" in files:
        keys["claude_md"] = files.pop("CLAUDE.md")
    if files:
        keys["files"] = files
    return keys


def _as_files(root: Path, names: list[str], folder: Path) -> dict[str, str]:
    """Make a variant's `files`, for an experiment in `folder`."""
    return {name: os.path.relpath(root / name, folder) for name in names}


def _instruction_texts(folder: Path, current: dict[str, Any], repository: Path | None) -> list[str]:
    """Ask Claude Code which instruction files the baseline loads at the start."""
    data = {"agent": {"model": "any"}, "variants": {"current": current}, "prompts": ["Hello."]}
    if repository:
        data["workspace"] = str(repository)
    location = SourceLocation(locate(str(folder), Path.cwd()) / "experiment.yaml")
    experiment = with_what_loads(resolve(data, location))
    [variant] = experiment.variants.values()
    [prompt] = experiment.prompts.values()
    tree = experiment.workspace_files(variant, prompt)
    names = [path.removeprefix("workspace/") for path in variant.project_instructions]
    own = [tree[name] for name in names if not _is_nested(name)]
    texts = map(experiment.contents.text, dict.fromkeys([*variant.instruction_files.values(), *own]))
    return [text.replace("\r\n", "\n") for text in texts if "paths" not in markdown.front_matter(text)]


def _is_nested(name: str) -> bool:
    return is_instruction_file(name) and "/" in name and not name.startswith(".claude/")


def _largest_section(texts: list[str]) -> str | None:
    """Find the title of the largest section that is neither a file's title nor most of the file."""
    sizes = {}
    for text in texts:
        sections = markdown.sections(text)
        if len(sections) > 2:
            sections = sections[1:]
        limit = 0.8 * text.strip().count("\n")
        for section in sections:
            size = section.end - section.start
            if section.title and size < limit:
                sizes[section.title] = size
    largest_first = sorted(sizes, key=lambda title: -sizes[title])
    return next((title for title in largest_first if _has_an_end(title, texts)), None)


def _has_an_end(title: str, texts: list[str]) -> bool:
    """Whether the section closes every code fence that it opens."""
    cuts = (markdown.cut(text, markdown.named_sections(text, title))[1] for text in texts)
    return not any(map(markdown.has_open_fence, cuts))


def _lines(current: dict[str, Any]) -> Iterator[str]:
    for key, value in current.items():
        comment = f"  # {COMMENTS[key]}" if key in COMMENTS else ""
        if isinstance(value, dict):
            yield f"    {key}:{comment}"
            yield from (f"      {_quoted(name)}: {_quoted(path)}" for name, path in value.items())
        else:
            yield f"    {key}: {_quoted(value) if isinstance(value, str) else json.dumps(value)}{comment}"


def _reference(path: Path, folder: Path) -> str:
    """Spell a path for an experiment in `folder`: the config folder from the home, and a project from there."""
    if path != user_config_folder():
        return os.path.relpath(path, folder.resolve())
    return f"~/{path.relative_to(Path.home())}" if Path.home() in path.parents else str(path)


def _quoted(text: str) -> str:
    is_plain = re.fullmatch(r"\.\.?|[~./][\w./~-]*\w|[A-Z][\w.]+\.md|(?!true$|false$|null$)[a-z][\w.-]*", text)
    return text if is_plain else json.dumps(text, ensure_ascii=False)
