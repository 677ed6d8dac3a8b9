"""The kinds of value, and the base of every mapping."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    model_validator,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, PydanticCustomError

from bench.content.files import inside_workspace
from bench.experiment.agent_kinds import JudgeKindName
from bench.text import SECONDS_IN, suggestion

T = TypeVar("T")


def _as_written(value: Any) -> Any:
    """Turn a number or a boolean back into its text in the file, so that `1.10` doesn't become "1.1"."""
    if isinstance(value, bool):
        return str(value).lower()
    return getattr(value, "written", str(value)) if isinstance(value, int | float) else value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("this is empty. Write something here, or remove it.")
    return text.encode(errors="replace").decode()  # JSON can spell half of an emoji, which nothing can store


def _compiles(pattern: str) -> str:
    if "\b" in pattern:
        raise ValueError("between double quotes, \\b is a backspace. Use single quotes, or in JSON write \\\\b.")
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a valid regular expression ({error}). Escape symbols with a backslash.") from None
    return pattern


def _seconds(value: Any) -> Any:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([smhd])[a-z]*)?", str(value))
    if not match:
        raise ValueError(f"{value!r} isn't a duration. Write it like 90s, 30m or 6h.")
    number, unit = match.groups()
    return float(number) * SECONDS_IN[unit or "h"]


def _share(value: Any) -> Any:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(%?)", str(value))
    if not match or not 0 < float(match[1]) <= 100:
        raise ValueError(f"{value!r} isn't a share. Write it like 90%.")
    number = float(match[1])
    is_percentage = match[2] or number > 1
    return number / 100 if is_percentage else number


def _url(value: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@?]+(/[^\s?]*)?", value):
        raise ValueError("expected an address like http://localhost:8080, with any key in `api_key_env` instead.")
    return value


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):  # don't repeat the value: it may be the key itself
        raise ValueError("expected the name of an environment variable, not the key. Export the key under a name.")
    return name


@dataclass(frozen=True)
class AlsoWritten:
    """Tells the JSON Schema what other spellings a validator accepts."""

    widen: Callable[[JsonSchemaValue], JsonSchemaValue]

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return self.widen(handler(schema))


SCALAR: JsonSchemaValue = {"type": ["string", "number", "boolean"]}
AS_SCALAR = AlsoWritten(lambda _: dict(SCALAR))
AS_ONE = AlsoWritten(lambda many: {"anyOf": [many, many["items"]]})
OR_A_SWITCH = AlsoWritten(lambda words: {"enum": [*words["enum"], "on", "disabled", True, False]})

Words = Annotated[str, BeforeValidator(_as_written), AS_SCALAR, AfterValidator(_not_blank)]
Name = Annotated[Words, AfterValidator(str.strip)]
Pattern = Annotated[Words, AfterValidator(_compiles)]
WorkspacePath = Annotated[Words, AfterValidator(inside_workspace)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[Finite, Field(gt=0)]
Url = Annotated[Name, AfterValidator(_url)]
Variable = Annotated[Name, AfterValidator(_variable)]
Text = Annotated[str, BeforeValidator(_as_written), AS_SCALAR]  # may be empty
Duration = Annotated[float, BeforeValidator(_seconds), AS_SCALAR]
Share = Annotated[float, BeforeValidator(_share), AS_SCALAR]
Many = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value]), AS_ONE]


def _fix_for_unknown_key(key: str, known: list[str]) -> str:
    if re.fullmatch(r"(api|auth|oauth)_?(key|token)", key, re.IGNORECASE):
        return "Keys never go in this file: export the key, and name its variable in `api_key_env`."
    if " " in key or "text" in known:  # YAML has probably split a sentence
        return "Put quotes around text that holds ': ', or ',' inside { }."
    return suggestion(key, known)


class Spec(BaseModel):
    model_config = ConfigDict(defer_build=True, validate_by_name=True)
    shorthand: ClassVar[JsonSchemaValue] = {"type": "null"}  # what `from_shorthand` takes besides a mapping

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        reference = handler(schema)
        mapping = handler.resolve_ref_schema(reference)
        if "properties" in mapping:
            whole = {"anyOf": [mapping | {"additionalProperties": False}, cls.shorthand]}
            mapping.clear()
            mapping.update(whole)
        return reference

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {} if data is None else data

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        data = cls.from_shorthand(data)
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in known:
                details = {"key": key, "fix": _fix_for_unknown_key(key, known)}
                raise PydanticCustomError("unknown_key", "unknown key '{key}'. {fix}", details)
        return data

    def given(self) -> dict[str, Any]:
        """Return the keys that the file sets, without the defaults."""
        return {name: getattr(self, name) for name in type(self).model_fields if name in self.model_fields_set}

    def exactly_one_of(self, *keys: str) -> Self:
        present = [key for key in keys if getattr(self, key) is not None]
        if len(present) != 1:
            raise ValueError(f"give exactly one of: {', '.join(keys)}.")
        return self


class Price(Spec):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)


class EndpointSpec(Spec):
    kind: JudgeKindName | None = None
    model: Name | None = None
    base_url: Url | None = None
    api_key_env: Variable | None = None
    price: Price | None = None
    max_tokens: int | None = Field(None, ge=1)
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    thinking: (
        Annotated[int, Field(strict=True, ge=1024)] | Annotated[Literal["adaptive", "off"], OR_A_SWITCH] | None
    ) = None

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        thinking = data.get("thinking") if isinstance(data, dict) else None
        if isinstance(thinking, bool | str):
            spelled = {True: "adaptive", "on": "adaptive", False: "off", "disabled": "off"}
            return data | {"thinking": spelled.get(thinking, thinking)}
        return super().from_shorthand(data)
