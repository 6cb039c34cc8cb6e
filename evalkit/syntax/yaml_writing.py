"""Writes YAML that evalkit's own loader reads back as the same data."""

from typing import Any

import yaml

from evalkit.syntax.nodes import Node


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML would leave `1e3` and `tRue` bare, which the loader types.
    is_safe = text.isprintable() and Node(text, 0, plain=True).data() == text
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_safe else '"')


_Dumper.add_representer(str, _text)


def yaml_block(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)
