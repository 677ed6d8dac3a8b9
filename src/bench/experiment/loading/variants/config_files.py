"""Freezing the files of a config folder that a variant needs, and never its credentials or history."""

import re
from collections.abc import Iterable
from pathlib import Path

from bench.content.files import LITTER, BlobStore, Tree, user_config_folder
from bench.errors import InputError
from bench.experiment.loading.sources import Sources
from bench.experiment.loading.variants.builder import VariantBuilder
from bench.experiment.secrets.patterns import is_credential
from bench.instructions.config_paths import reference_pattern
from bench.text import listing, short_path

ALWAYS_FROZEN = ("commands", "output-styles", "workflows", "hooks")
# Claude Code loads these by itself, so only the variant's own keys may deliver them.
LOADED = {"CLAUDE.md", "settings.json", "rules", "skills", "agents", "plugins", *ALWAYS_FROZEN} - {"hooks"}
# At the top of the folder only: inside a skill, such a name may well be code or data.
STATE = re.compile(
    r"projects|sessions?(-.*)?|.*history.*|backups?|debug|todos|tasks|teams|plans|ide|local|statsig|telemetry|daemon.*"
    r"|jobs|downloads|uploads|shell-snapshots|.*[-.]cache(\.json)?|agent-memory|usage-data|transcripts|secrets?"
    r"|credentials?|settings.*\.json.*|\.?mcp.*\.json|.*\.(jsonl|db|sqlite3?)(-\w+)?"
)
SCRATCH = ("logs", "log", "cache", "tmp", "state")  # hooks write there, so a run gets them empty
JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts")
WORD = re.compile(r"[\w.-]*\w")
FOLDER_NAME = re.compile(r"""(?<![\w.-])([\w.-]+)/|["']([\w.-]+)["']""")


def is_private(path: Path, config_folder: Path) -> bool:
    """Say whether a file is a credential, a log or history, or is a link to one."""
    if is_credential(path) or path.suffix == ".log" or path.parent.name == "logs":
        return True
    if path.parent == config_folder and STATE.fullmatch(path.name):
        return True
    if not path.is_symlink():
        return False
    real = path.resolve()
    own = config_folder.resolve()
    folder = own if own in real.parents else user_config_folder().resolve()
    return folder in real.parents and bool(STATE.fullmatch(real.relative_to(folder).parts[0]))


def frozen_copy(path: Path, target: str, builder: VariantBuilder, sources: Sources) -> Tree:
    """Freeze a file or folder as `target`. What git ignores is kept if it fits, since Claude Code would use it."""
    folder = builder.config_folder or user_config_folder()
    skipped: list[Path] = []

    def skip(entry: Path) -> bool:
        if is_private(entry, folder):
            skipped.append(entry)
            return True
        return False

    sources.paths.add(path)
    sources.last_read.add(path)
    tree: Tree = {}
    if path.is_file() and not skip(path):
        tree = {target: sources.contents.add_file(path)}
    elif path.is_dir() and not skip(path):
        try:
            inner = sources.folder(path, skip=skip, keeps_ignored=True)
        except InputError:
            inner = sources.folder(path, skip=skip)
            builder.notes.append(f"{short_path(path)} is too large, so what git ignores in it is left out")
        tree = {f"{target}/{name}": file for name, file in inner.items()}
    for log_folder in {entry.parent for entry in skipped if entry.parent.name == "logs"}:
        tree[f"{Path(target, log_folder.relative_to(path))}/.keep"] = sources.contents.add_text("")
    if skipped:
        builder.left_out.append(f"{listing(dict.fromkeys(map(short_path, skipped)))} (credentials or logs)")
    return tree


def referenced_files(texts: Iterable[str], builder: VariantBuilder, sources: Sources) -> Tree:
    """Freeze each entry of the config folder that these texts name, and then those that its files name."""
    folder = builder.config_folder or user_config_folder()
    reference = reference_pattern(folder)
    untaken = _optional_entries(folder, builder)
    tree: Tree = {}
    waiting = list(texts)
    while waiting and untaken:
        text = waiting.pop()
        names = set(reference.findall(text))
        if builder.config_folder:  # its own files also name each other by relative paths
            names |= _names_in(text, untaken)
        for name in sorted(names & untaken.keys()):
            added = _frozen_entry(untaken.pop(name), builder, sources)
            tree |= added
            if name != "node_modules":
                waiting += texts_of(added, sources.contents)
    if any(path.endswith(JAVASCRIPT) for path in (*tree, *builder.other_config)):  # Node looks for these above a script
        for name in sorted(untaken.keys() & {"package.json", "node_modules"}):
            tree |= _frozen_entry(untaken.pop(name), builder, sources)
    return tree


def _optional_entries(folder: Path, builder: VariantBuilder) -> dict[str, Path]:
    """List the entries of the config folder that are frozen only if something names them."""
    if not folder.is_dir():
        return {}
    taken = LOADED | LITTER
    if builder.config_folder:
        taken |= set(ALWAYS_FROZEN)
    return {path.name: path for path in folder.iterdir() if path.name not in taken and not is_private(path, folder)}


def _names_in(text: str, entries: dict[str, Path]) -> set[str]:
    """Find the entries that a text names. A folder must be written as one, since its name may be a common word."""
    names = {name for name in entries.keys() - {"node_modules"} if name in text}
    if not names:
        return set()
    words = set(WORD.findall(text))
    folders = {name for match in FOLDER_NAME.findall(text) for name in match}
    return {name for name in names if name in (folders if entries[name].is_dir() else words)}


def _frozen_entry(path: Path, builder: VariantBuilder, sources: Sources) -> Tree:
    if path.name in SCRATCH and path.is_dir():
        return {f"{path.name}/.keep": sources.contents.add_text("")}
    try:
        return frozen_copy(path, path.name, builder, sources)
    except (InputError, OSError) as error:
        builder.notes.append(f"{short_path(path)} is left out, though the configuration names it: {error}".rstrip("."))
        return {}


def texts_of(tree: Tree, contents: BlobStore) -> list[str]:
    """Read the text files of a tree, except those of installed packages."""
    files = (file for path, file in tree.items() if not re.search(r"(^|/)(node_modules|\.venv)/", path))
    texts = (contents.text(file) for file in files)
    return [text for text in texts if "\0" not in text]


def unfrozen_entries(folder: Path, config: Tree) -> list[str]:
    frozen = {path.partition("/")[0] for path in config} | LOADED | {".claude.json"}
    return sorted(path.name for path in folder.iterdir() if path.name not in frozen)
