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
        """`earlier` has the placeholders that a batch already uses, by their source's `address`.

        `only_whole` leaves the keys within a text, as bench's first release did.
        """
        self._find: Callable[[str], list[Span]] = (lambda _: []) if only_whole else keys_in_command
        self.found: dict[str, SecretSource] = {}
        self._earlier = earlier or {}
        self.values: dict[str, str] = {}  # by placeholder

    def settings(self, value: Any, place: SourceLocation, *, is_secret: bool = False) -> Any:
        """Conceal each JSON value whose name or form marks it as a secret, and the keys within the others."""
        within = place.keys[-1] if place.keys else None
        if isinstance(value, dict):
            return {
                key: self.settings(item, place / key, is_secret=within == "headers" or is_secret_name(key, within))
                for key, item in value.items()
            }
        if isinstance(value, list):
            before = ["", *map(str, value)]  # as in `--token VALUE`
            return [
                self.settings(item, place / index, is_secret=_is_secret_flag(before[index]))
                for index, item in enumerate(value)
            ]
        if not isinstance(value, str) or ONLY_A_VARIABLE.fullmatch(value):
            return value
        if is_secret or SECRET_VALUE.search(value):
            source = SecretSource(file=str(place.file), keys=list(place.keys), blob=place.blob)
            return self._placeholder(value, source, _identity_of(place))
        return self.command(value, place)

    def commands(self, value: Any, place: SourceLocation) -> Any:
        """Conceal the keys within JSON values, whatever their names."""
        if isinstance(value, dict):
            return {key: self.commands(item, place / key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.commands(item, place / index) for index, item in enumerate(value)]
        return self.command(value, place) if isinstance(value, str) else value

    def command(self, text: str, place: SourceLocation, identity: Callable[[str], object] | None = None) -> str:
        """Conceal only the keys in a text, so that the rest still shows, and counts towards the fingerprint.

        `identity` says what tells a key from any other. By default its place does.
        """
        spans = self._find(text)
        pieces = around(text, spans)
        concealed = pieces[0]
        for part, (start, end) in enumerate(spans):
            key = text[start:end]
            source = _source(place, pieces, part)
            if identity:
                concealed += self._unique(key, source, (identity(key), pieces, part))
            else:
                concealed += self._placeholder(key, source, (*_identity_of(place), part))
            concealed += pieces[part + 1]
        return concealed

    def words(self, words: list[str], place: SourceLocation) -> list[str]:
        """Conceal the keys in a command that is a list of words."""
        text = " ".join(words)
        spans = self._find(text)
        for part, (start, end) in enumerate(spans):
            source = _source(place, around(text, spans), part).model_copy(update={"is_words": True})
            placeholder = self._placeholder(text[start:end], source, (*_identity_of(place), part))
            words = [word.replace(text[start:end], placeholder) for word in words]
        return words

    def _placeholder(self, value: str, source: SecretSource, identity: tuple[object, ...]) -> str:
        """Keep the placeholder that a batch has for this place: it is in fingerprints, and names the file's folder."""
        earlier = self._earlier.get(source.address)
        if earlier and self.values.setdefault(earlier, value) == value:
            self.found[earlier] = source
            return earlier
        return self._unique(value, source, identity)

    def _unique(self, value: str, source: SecretSource, identity: tuple[object, ...]) -> str:
        placeholder = f"<secret {fingerprint(*identity)}>"
        if self.values.setdefault(placeholder, value) != value:  # two projects' .claude/settings.json, say
            return self._unique(value, source, (*identity, "another"))
        self.found[placeholder] = source
        return placeholder


def _is_secret_flag(word: str) -> bool:
    return word.startswith("-") and is_secret_name(word)


def _identity_of(place: SourceLocation) -> tuple[object, ...]:
    return place.blob or place.file.parts[-2:], place.keys


def _source(place: SourceLocation, pieces: list[str], part: int) -> SecretSource:
    keys = list(place.keys)
    return SecretSource(file=str(place.file), keys=keys, blob=place.blob, line=place.line, around=pieces, part=part)
