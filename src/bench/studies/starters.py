"""The demo, and a first experiment made from the user's own configuration."""

import json
import os
import re
import site
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench.errors import InputError
from bench.experiment import markdown
from bench.experiment.files import LITTER, read_text, user_config_folder
from bench.experiment.model import Experiment
from bench.running import swap
from bench.running.job import Observer
from bench.store.batch import Batch
from bench.studies.inputs import load
from bench.studies.judge import judge
from bench.studies.run import run
from bench.words import short_path, slug, suggestion

BUNDLED = Path(__file__).parent.with_name("bundled")
STYLE_ABLATION = (BUNDLED / "experiments/style-ablation").resolve()

TEMPLATE = """\
# Prove the set-up for free:  bench run experiment.yaml --rehearse
# Then:                       bench run experiment.yaml && bench judge && bench report
name: {name}
agent:
  model: claude-sonnet-5
samples: 1
budget_usd: 10

variants:
  current:
    # For all of your configuration (skills, subagents, MCP servers, hooks), add `from: ~/.claude`.
{current}
{ablation}  ungoverned: {{}}

prompts: prompts.jsonl  # general ones; replace them with what you really ask

# Choose these before you look at any result.
primary: words_per_turn
margins:                # a difference this small doesn't matter to you
  words_per_turn: 15
  bold_per_turn: 0.5
  hedges_per_turn: 0.25
setpoints: setpoints.yaml
judge:
  model: claude-haiku-4-5
"""


def rehearse_demo(observer: Observer) -> Batch:
    with _as_a_stranger():
        return judge(run(STYLE_ABLATION, new=True, rehearse=True, observer=observer), observer=observer)


@contextmanager
def _as_a_stranger() -> Iterator[None]:
    """With an empty home folder, and none of the user's Claude variables."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as home:
        for name in (name for name in before if name.startswith(("ANTHROPIC_", "CLAUDE"))):
            del os.environ[name]
        os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


def init(folder: Path, observer: Observer) -> Path:
    if swap.swapped_paths():
        raise InputError("a running batch has swapped your files. Wait for it, or stop it with Ctrl+C.")
    config = user_config_folder()
    found = {"user_claude_md": config / "CLAUDE.md", "claude_md": Path.cwd() / "CLAUDE.md"}
    found = {key: path for key, path in found.items() if path.is_file()}
    if any(config.glob("rules/**/*.md")):
        found["rules"] = config / "rules"
    if not found:
        observer.say("Found no CLAUDE.md of yours, so the experiment tests an example: instructions.md.")
    return from_instructions(folder, found)


def from_instructions(folder: Path, found: Mapping[str, Path]) -> Path:
    """`found` has the baseline's files by their key. With none, it gets an example."""
    texts = [read_text(path) for path in found.values() if path.is_file()]
    files = {
        "prompts.jsonl": read_text(STYLE_ABLATION / "prompts.jsonl"),
        "setpoints.yaml": read_text(BUNDLED / "setpoints/opus-4.6.yaml"),
    }
    if not found:
        files["instructions.md"] = read_text(STYLE_ABLATION / "instructions.md")
        found, texts = {"user_claude_md": folder.absolute() / "instructions.md"}, [files["instructions.md"]]

    current = "\n".join(f"    {key}: {_quoted(_reference(path, folder))}" for key, path in found.items())
    ablation = ""
    if title := _largest_section(texts):
        ablation = f"  no-{slug(title).lower()}:\n    extends: current\n    drop_sections: [{_quoted(title)}]\n"
    files["experiment.yaml"] = TEMPLATE.format(
        name=_quoted(folder.resolve().name or "my-config") if folder.parts else "my-config",
        current=current,
        ablation=ablation,
    )
    write_experiment(folder, files)
    return folder / "experiment.yaml"


def suites() -> list[str]:
    return sorted(file.parent.name for file in BUNDLED.glob("experiments/*/experiment.yaml"))


def copy_suite(name: str, folder: Path) -> Path:
    if name not in suites():
        raise InputError(f"--suite: there is no {name!r}. {suggestion(name, suites())}")
    source = BUNDLED / "experiments" / name
    paths = (
        path
        for path in sorted(source.rglob("*"))
        if path.is_file() and LITTER.isdisjoint(path.relative_to(source).parts)
    )
    files = {path.relative_to(source).as_posix(): read_text(path) for path in paths}
    for shared in re.findall(r"\.\./\.\./(setpoints/\S+)", files["experiment.yaml"]):
        files |= {
            shared: read_text(BUNDLED / shared),
            "experiment.yaml": files["experiment.yaml"].replace("../../", ""),
        }
    write_experiment(folder, files)
    return folder / "experiment.yaml"


def write_experiment(folder: Path, files: Mapping[str, str]) -> Experiment:
    """All or nothing: it replaces no file, and leaves none unless the experiment loads."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder.")
    if taken := next((folder / name for name in reversed(list(files)) if os.path.lexists(folder / name)), None):
        raise InputError(f"{taken} exists, and is left as it is. Name another folder.")
    with ExitStack() as undo:
        for name, text in files.items():
            for parent in (parent for parent in reversed((folder / name).parents) if not parent.exists()):
                parent.mkdir()
                undo.callback(parent.rmdir)
            undo.callback((folder / name).unlink, missing_ok=True)
            (folder / name).write_bytes(text.encode(errors="replace"))
        experiment = load(folder / "experiment.yaml")
        undo.pop_all()
    return experiment


def _reference(path: Path, folder: Path) -> str:
    if path.is_relative_to(user_config_folder()) and not path.is_relative_to(folder.absolute()):
        return short_path(path) if short_path(path).startswith("~") else str(path)
    return os.path.relpath(path, folder)


def _quoted(text: str) -> str:
    return (
        text
        if re.fullmatch(r"[~./][\w./~-]*\w|[A-Z][\w.]+\.md|(?!true$|false$|null$)[a-z][\w.-]*", text)
        else json.dumps(text, ensure_ascii=False)
    )


def _largest_section(texts: list[str]) -> str | None:
    """Of those that are neither a file's title nor most of it."""
    sizes = {}
    for text in texts:
        sections, most = markdown.sections(text), 0.8 * text.strip().count("\n")
        for section in sections[1:] if len(sections) > 2 else sections:
            if section.title and (size := section.end - section.start) < most:
                sizes[section.title] = size
    return max(sizes, key=sizes.__getitem__, default=None)
