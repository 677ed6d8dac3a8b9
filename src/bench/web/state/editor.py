"""Editing an experiment's files: checked before they are written, with no secret shown or stored."""

import hmac
import json
import os
import re
import stat
import statistics
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from bench.content import yaml_edits
from bench.content.atomic import write_atomically
from bench.content.files import MB, locate
from bench.content.read_guard import ReadGuard
from bench.errors import InputError
from bench.experiment.model import Experiment
from bench.experiment.secrets.masking import keys_in
from bench.experiment.secrets.placeholders import Secrets
from bench.text import short_path
from bench.workflows.support.inputs import load

EDITABLE = (".md", ".txt", ".yaml", ".yml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".patch", ".diff")
MAX_FILES = 40
LARGEST_FILE = MB // 2
REMOVED = "[key removed]"
NO_KEYS = f"keys never go in a file here, so it was replaced by {REMOVED}. Export the key, and write ${{NAME}}."
SALT = os.urandom(16)  # so that a placeholder says nothing about a short secret
SAVING = threading.Lock()


@dataclass(frozen=True)
class Text:
    """A file as it is on the disk."""

    path: Path
    data: bytes

    @property
    def version(self) -> str:
        return hmac.digest(SALT, self.data, "sha256").hex()[:16]

    @property
    def text(self) -> str:
        return self.data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")

    def write(self, text: str) -> None:
        """Replace the file, keeping its line ends, byte-order mark and mode."""
        lines = re.findall(r"([^\r\n]*)(\r\n|\r|\n)", self.data.decode("utf-8-sig"))
        ends = dict(lines)
        usual = statistics.mode([end for _, end in lines] or ["\n"])
        text = re.sub(r"(.*)\n", lambda line: line[1] + ends.get(line[1], usual), text)
        data = text.encode("utf-8-sig" if self.data.startswith(b"\xef\xbb\xbf") else "utf-8")
        write_atomically(self.path, data, stat.S_IMODE(self.path.stat().st_mode))


class Conflict(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} changed on the disk while you were editing it. Nothing was saved.")
        self.name = name


class Editor:
    """An experiment's file, and the text files of the project that it reads. Texts go in and out masked."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.name = short_path(file)
        self.guard = ReadGuard(Path.cwd().resolve())
        self.experiment: Experiment | None = None
        self.error: InputError | None = None
        try:
            with self.guard.active():
                self.experiment = load(file)
        except InputError as error:
            self.error = error
        if file.stat().st_size > 4 * MB:
            raise InputError(f"{self.name} is over 4 MB, too large for a page. Use your own editor.")
        self.files: dict[str, Text] = {}
        for path in dict.fromkeys([file, *filter(self._is_editable, self.guard.texts)]):
            if len(self.files) == MAX_FILES:
                break
            data = path.read_bytes()
            if _is_utf8(data):
                self.files[short_path(path)] = Text(path, data)
        if self.name not in self.files:
            raise InputError(f"{self.name} isn't UTF-8 text. Save it as UTF-8.")
        values = set(Secrets(self.experiment).values if self.experiment else ())
        for name, stored in self.files.items():
            values |= self._secrets_in(name, stored.text)
        self._masks = {value: _mask(value) for value in sorted(values, key=len, reverse=True)}

    def _is_editable(self, path: Path) -> bool:
        is_text = path.suffix.lower() in EDITABLE and path.is_relative_to(self.guard.project)
        return is_text and path.is_file() and path.stat().st_size <= LARGEST_FILE

    def _secrets_in(self, name: str, text: str) -> set[str]:
        return keys_in(text, is_settings=name == self.name or name.lower().endswith(".json"))

    def masked(self, text: str) -> str:
        for value, mask in self._masks.items():
            text = text.replace(value, mask)
        return text

    def safe_to_show(self, text: str) -> str:
        return self.without_new_secrets("", self.masked(text))

    def shown(self) -> dict[str, str]:
        return {name: self.masked(stored.text) for name, stored in self.files.items()}

    def check(self, texts: Mapping[str, str]) -> Experiment:
        """Load the experiment as it would be with these texts, by file name. Raises InputError."""
        edits = {self.files[name].path: self._unmasked(name, text) for name, text in texts.items()}
        with ReadGuard(self.guard.project, self.guard.outside | self._named_on_disk(), edits).active():
            return load(self.file)

    def _named_on_disk(self) -> set[Path]:
        """Guess which outside paths the file on the disk reads, if it doesn't load and so hasn't shown that.

        Every path that it names counts, with the files beside it.
        """
        if self.experiment:
            return set()
        words = re.findall(r"""(?:~|\.\.)?/[^\s"',}\]]+""", self.files[self.name].text)
        paths = {Path(os.path.realpath(locate(word, self.file.parent))) for word in words}
        paths |= {path.parent for path in paths if path.is_file()}
        home = Path.home()
        return {path for path in paths if not home.is_relative_to(path) and not self.guard.project.is_relative_to(path)}

    def save(self, texts: Mapping[str, str], versions: Mapping[str, str]) -> None:
        """Check and write the texts. Raises Conflict if a file is no longer the version that its text came from."""
        self.check(texts)
        with SAVING:
            for name in texts:
                path = self.files[name].path
                if Text(path, path.read_bytes()).version != versions[name]:
                    raise Conflict(name)
            for name, text in texts.items():
                self.files[name].write(self._unmasked(name, text))

    def _unmasked(self, name: str, text: str) -> str:
        for secret in (*self._secrets_in(name, text), REMOVED):
            if secret in text:
                line = text[: text.index(secret)].count("\n") + 1
                raise InputError(f"{name}:{line}: {NO_KEYS}")
        for value, mask in self._masks.items():
            if mask in text and value not in self.files[name].text:
                raise InputError(f"{name}: a secret can't move to another file. Remove {mask}.")
            text = text.replace(mask, value)
        return text

    def without_new_secrets(self, name: str, text: str) -> str:
        for value in self._secrets_in(name, text):
            text = text.replace(value, REMOVED)
        return text

    def with_prompt(self, texts: Mapping[str, str], prompt: str) -> dict[str, str]:
        """Add a prompt to the experiment's own list, or to its prompts file. Returns the text that changed."""
        node = yaml_edits.node_at(texts[self.name], ["prompts"])
        if not isinstance(node, yaml.ScalarNode):
            return {self.name: yaml_edits.with_item(texts[self.name], ["prompts"], {"input": prompt})}
        name = short_path(locate(node.value, self.file.parent).resolve())
        if name not in texts:
            raise ValueError(f"{name} can't be edited here")
        if name.lower().endswith((".jsonl", ".ndjson")):
            line = json.dumps({"input": prompt}, ensure_ascii=False)
            return {name: f"{texts[name].rstrip()}\n{line}\n".lstrip()}
        if name.lower().endswith((".yaml", ".yml")):
            return {name: yaml_edits.with_item(texts[name], [], {"input": prompt})}
        raise ValueError(f"add it to {name} below")


def _is_utf8(data: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        data.decode()
        return True
    return False


def _mask(secret: str) -> str:
    digest = hmac.digest(SALT, secret.encode(errors="replace"), "sha256")
    return f"[secret {digest.hex()[:6]}]"
