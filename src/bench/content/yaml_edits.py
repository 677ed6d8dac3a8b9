"""Changing one value in a YAML text, so that its comments and layout stay byte for byte."""

import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

TOP_KEY = re.compile(r"(?m)^(?:#.*\n)*([a-z_]+) *:")  # with the comments right above it
UNQUOTED_IN_JSON = r"(0|[1-9][0-9]*)(\.[0-9]+)?"
UNQUOTED_IN_YAML = r"(?!(?i:true|false|null)$)[\w./]([\w./ -]*\w)?"


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Keep an alias as a node where it is written, instead of replacing it by its anchor."""
        if not self.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        alias = self.get_event()  # type: ignore[no-untyped-call]
        return yaml.ScalarNode("alias", f"*{alias.anchor}", alias.start_mark, alias.end_mark)


def blocks(text: str) -> list[tuple[str, str]]:
    """Cut the text before each top-level key. Joined, the pieces give it back, even if it isn't valid YAML."""
    matches = list(TOP_KEY.finditer(text))
    starts = [0, *(match.start() for match in matches[1:]), len(text)]
    keys = [match[1] for match in matches] or [""]
    return [(key, text[start:end]) for key, start, end in zip(keys, starts, starts[1:], strict=False)]


def node_at(text: str, keys: Sequence[str]) -> yaml.Node | None:
    node: yaml.Node | None = yaml.compose(text, _Loader)
    for key in keys:
        node = _child(node, key)
    return node


def with_value(text: str, keys: Sequence[str], value: Any) -> str:
    """Set the value at `keys`. Raises yaml.YAMLError or ValueError if the text has no place for it."""
    parent = yaml.compose(text, _Loader)
    key, *inner = keys
    while inner:  # go down through the mappings that exist
        child = _child(parent, key)
        if not isinstance(child, yaml.MappingNode):
            break
        parent = child
        key = inner.pop(0)
    for name in reversed(inner):
        value = {name: value}
    if not isinstance(parent, yaml.MappingNode):
        raise ValueError("the file isn't a mapping")
    old = _child(parent, key)
    if old is None:
        return _with_entry(text, parent, f"{_inline(key, text)}: {_inline(value, text)}")
    if inner and old.value:
        raise ValueError(f"`{key}` isn't a mapping of its own")
    start = old.start_mark.index
    end = _end(old, text)
    written = _inline(value, text)
    anchor = re.match(r"&\S+ ", text[start:end])
    if anchor:
        written = anchor[0] + written
    if start == end:  # there was no value, and so no space after the colon
        written = " " + written
    return text[:start] + written + text[end:]


def with_item(text: str, keys: Sequence[str], value: Any) -> str:
    """Append an item to the list at `keys`."""
    node = node_at(text, keys)
    if not isinstance(node, yaml.SequenceNode):
        raise ValueError("that isn't a list")
    item = _inline(value, text)
    return _with_entry(text, node, item if node.flow_style else f"- {item}")


def _with_entry(text: str, node: yaml.MappingNode | yaml.SequenceNode, entry: str) -> str:
    if node.flow_style and node.value:
        end = _end(_last(node), text)
        return f"{text[:end]}, {entry}{text[end:]}"
    if node.flow_style:
        end = node.end_mark.index - 1  # before the closing bracket
        return text[:end] + entry + text[end:]
    if isinstance(node, yaml.MappingNode):
        indent = " " * node.value[0][0].start_mark.column
    else:
        indent = re.findall(r"(?m)^( *)-(?:\s|$)", text[: node.value[0].start_mark.index])[-1]
    end = (text + "\n").index("\n", _end(node, text))  # after any comment on the last line
    return f"{text[:end]}\n{indent}{entry}{text[end:]}"


def _child(node: yaml.Node | None, key: str) -> yaml.Node | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def _last(node: yaml.Node) -> yaml.Node:
    last: yaml.Node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return last


def _end(node: yaml.Node, text: str) -> int:
    """Find where a node's own text ends. A block's end mark lies past the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return _end(_last(node), text)
    end: int = node.end_mark.index
    return len(text[:end].rstrip("\n ")) if node.value else end


def _inline(value: Any, text: str) -> str:
    """Write a value on one line, without quotes where that is safe. In JSON, that is only for a number."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key, text)}: {_inline(item, text)}" for key, item in value.items()) + "}"
    is_json = text.lstrip().startswith("{")
    if re.fullmatch(UNQUOTED_IN_JSON if is_json else UNQUOTED_IN_YAML, value):
        return str(value)
    quoted = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda match: f"\\u{ord(match[0]):04x}", quoted)
