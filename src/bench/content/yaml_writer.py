"""YAML that a person can edit, and that bench reads back unchanged."""

from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Write several lines as a block, and quote what bench could read as a number or a boolean."""
        style = None
        if "\n" in data:
            style = "|"
        elif data[:1] in "0123456789+-." or data.lower() in ("true", "false"):  # PyYAML wouldn't quote 1e5
            style = "'"
        return self.represent_scalar("tag:yaml.org,2002:str", data.encode(errors="replace").decode(), style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_multi_representer(float, lambda dumper, value: dumper.represent_float(float(value)))
_Dumper.add_multi_representer(int, lambda dumper, value: dumper.represent_int(int(value)))


def as_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)
