"""Replacing the secrets in settings and commands by placeholders, and noting where to read each again."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from bench.content.files import fingerprint
from bench.content.yaml_reader import SourceLocation
from bench.experiment.model import SecretSource
from bench.experiment.secrets.patterns import SECRET_VALUE, Span, around, is_secret_name, keys_in_command

ONLY_A_VARIABLE = re.compile(r"(\w+ )?(\$\{\w+\})?")


class Concealer:
    def __init__(self, earlier: Mapping[tuple[object, ...], str] | None = None, *, only_whole: bool = False) -> None:
        """Start with no secrets.

        `earlier` has the placeholders that a batch already uses, by their source's `address`.
        `only_whole` conceals only values that are a secret as a whole, as bench's first release did.
        """
        self._only_whole = only_whole
        self.found: dict[str, SecretSource] = {}  # by placeholder
        self._earlier = earlier or {}
        self.values: dict[str, str] = {}  # by placeholder

    def settings(self, value: Any, location: SourceLocation, *, is_secret: bool = False) -> Any:
        """Conceal each JSON value whose name or form marks it as a secret, and the keys within the others."""
        within = location.keys[-1] if location.keys else None
        if isinstance(value, dict):
            return {
                key: self.settings(item, location / key, is_secret=within == "headers" or is_secret_name(key, within))
                for key, item in value.items()
            }
        if isinstance(value, list):
            before = ["", *map(str, value)]  # as in `--token VALUE`
            return [
                self.settings(item, location / index, is_secret=_is_secret_flag(before[index]))
                for index, item in enumerate(value)
            ]
        if not isinstance(value, str) or ONLY_A_VARIABLE.fullmatch(value):
            return value
        if is_secret or SECRET_VALUE.search(value):
            source = SecretSource(file=str(location.file), keys=list(location.keys), blob=location.blob)
            return self._placeholder(value, source, _identity_of(location))
        return self.command(value, location)

    def commands(self, value: Any, location: SourceLocation) -> Any:
        """Conceal the keys within JSON values, whatever their names."""
        if isinstance(value, dict):
            return {key: self.commands(item, location / key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.commands(item, location / index) for index, item in enumerate(value)]
        return self.command(value, location) if isinstance(value, str) else value

    def command(self, text: str, location: SourceLocation, identity: Callable[[str], object] | None = None) -> str:
        """Conceal only the keys in a text, so that the rest still shows, and counts towards the fingerprint.

        `identity` returns what tells a key from any other. By default, that is its location.
        """
        spans = self._keys_in(text)
        pieces = around(text, spans)
        concealed = pieces[0]
        for part, (start, end) in enumerate(spans):
            key = text[start:end]
            source = _source(location, pieces, part)
            if identity:
                concealed += self._unique(key, source, (identity(key), pieces, part))
            else:
                concealed += self._placeholder(key, source, (*_identity_of(location), part))
            concealed += pieces[part + 1]
        return concealed

    def words(self, words: list[str], location: SourceLocation) -> list[str]:
        """Conceal the keys in a command that is a list of words."""
        text = " ".join(words)
        spans = self._keys_in(text)
        for part, (start, end) in enumerate(spans):
            source = _source(location, around(text, spans), part).model_copy(update={"is_words": True})
            placeholder = self._placeholder(text[start:end], source, (*_identity_of(location), part))
            words = [word.replace(text[start:end], placeholder) for word in words]
        return words

    def _keys_in(self, text: str) -> list[Span]:
        return [] if self._only_whole else keys_in_command(text)

    def _placeholder(self, value: str, source: SecretSource, identity: tuple[object, ...]) -> str:
        """Name a secret. A batch's earlier name for it is kept, since fingerprints depend on it."""
        earlier = self._earlier.get(source.address)
        if earlier and self.values.setdefault(earlier, value) == value:
            self.found[earlier] = source
            return earlier
        return self._unique(value, source, identity)

    def _unique(self, value: str, source: SecretSource, identity: tuple[object, ...]) -> str:
        """Name a secret by its identity, with a placeholder that no other value has."""
        placeholder = f"<secret {fingerprint(*identity)}>"
        if self.values.setdefault(placeholder, value) != value:  # two projects' .claude/settings.json, say
            return self._unique(value, source, (*identity, "another"))
        self.found[placeholder] = source
        return placeholder


def _is_secret_flag(word: str) -> bool:
    return word.startswith("-") and is_secret_name(word)


def _identity_of(location: SourceLocation) -> tuple[object, ...]:
    return location.blob or location.file.parts[-2:], location.keys


def _source(location: SourceLocation, pieces: list[str], part: int) -> SecretSource:
    keys = list(location.keys)
    return SecretSource(
        file=str(location.file), keys=keys, blob=location.blob, line=location.line, around=pieces, part=part
    )
