"""Changing one value in a YAML text, so that its comments and layout stay byte for byte."""

import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

TOP_KEY = re.compile(r"(?m)^(?:#.*\n)*([a-z_]+) *:")  # with the comments right above it


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """An alias stays where it is written, instead of standing for its anchor."""
        if not self.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        alias = self.get_event()  # type: ignore[no-untyped-call]
        return yaml.ScalarNode("alias", f"*{alias.anchor}", alias.start_mark, alias.end_mark)


def blocks(text: str) -> list[tuple[str, str]]:
    """The text, cut before each top-level key. Joined, the pieces give it back, also if it isn't valid YAML."""
    found = list(TOP_KEY.finditer(text))
    starts = [0, *(match.start() for match in found[1:]), len(text)]
    keys = [match[1] for match in found] or [""]
    return [(key, text[start:end]) for key, start, end in zip(keys, starts, starts[1:], strict=False)]


def node_at(text: str, keys: Sequence[str]) -> yaml.Node | None:
    node: yaml.Node | None = yaml.compose(text, _Loader)
    for key in keys:
        node = _child(node, key)
    return node


def with_value(text: str, keys: Sequence[str], value: Any) -> str:
    """Raises yaml.YAMLError or ValueError if the text has no place for it."""
    parent, (key, *inner) = yaml.compose(text, _Loader), keys
    while inner and isinstance(child := _child(parent, key), yaml.MappingNode):
        parent, (key, *inner) = child, inner
    for name in reversed(inner):
        value = {name: value}
    if not isinstance(parent, yaml.MappingNode):
        raise ValueError("the file isn't a mapping")
    if (old := _child(parent, key)) is None:
        return _with_entry(text, parent, f"{_inline(key, text)}: {_inline(value, text)}")
    if inner and old.value:
        raise ValueError(f"`{key}` isn't a mapping of its own")
    start, end = old.start_mark.index, _end(old, text)
    anchor = re.match(r"(&\S+ )?", text[start:end])
    return text[:start] + " " * (start == end) + (anchor[0] if anchor else "") + _inline(value, text) + text[end:]


def with_item(text: str, keys: Sequence[str], value: Any) -> str:
    if not isinstance(node := node_at(text, keys), yaml.SequenceNode):
        raise ValueError("that isn't a list")
    return _with_entry(text, node, ("" if node.flow_style else "- ") + _inline(value, text))


def _with_entry(text: str, node: yaml.MappingNode | yaml.SequenceNode, entry: str) -> str:
    if node.flow_style:
        end = _end(_last(node), text) if node.value else node.end_mark.index - 1
        return text[:end] + ", " * bool(node.value) + entry + text[end:]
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
    """A block's own end mark lies past the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return _end(_last(node), text)
    end: int = node.end_mark.index
    return len(text[:end].rstrip("\n ")) if node.value else end


def _inline(value: Any, text: str) -> str:
    """Without quotes where that is safe, which in JSON is only for a number."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key, text)}: {_inline(item, text)}" for key, item in value.items()) + "}"
    is_json = text.lstrip().startswith("{")
    if re.fullmatch(
        r"(0|[1-9][0-9]*)(\.[0-9]+)?" if is_json else r"(?!(?i:true|false|null)$)[\w./]([\w./ -]*\w)?", value
    ):
        return str(value)
    quoted = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", quoted)
