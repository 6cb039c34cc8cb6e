"""What YAML and JSON refuse in the same words."""

from evalkit.model.limits import MAX_DEPTH
from evalkit.model.wording import show
from evalkit.syntax.nodes import Node

TOO_DEEP = f"the nesting is deeper than the limit of {MAX_DEPTH} levels"


def duplicate_key(key: str, first: Node) -> str:
    return f"duplicate key {show(key)}, first on line {first.key_line}; keep one, or join the two"
