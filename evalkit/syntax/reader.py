"""Takes typed values out of one file's nodes, and notes each problem on the way."""

from collections.abc import Collection

from evalkit.core.errors import Problem, Safe
from evalkit.core.wording import show, unknown
from evalkit.syntax.faults import safe_unknown
from evalkit.syntax.nodes import Node

Fields = dict[str, Node]


class Reader:
    """After a problem each method gives a harmless value, so that reading can go on.

    `sayable` are the keys that a problem may name even if the file is sealed.
    """

    def __init__(self, file: str, problems: list[Problem], sayable: Collection[str] = ()) -> None:
        self.file, self.problems, self._sayable = file, problems, sayable

    def refuse(self, node: Node, message: str, safe: Safe = False) -> None:
        self.problems.append(node.problem(self.file, message, safe))

    def invalid(self, node: Node, key: str, message: str) -> None:
        self.refuse(node, message, key in self._sayable and f"{key} is not valid")

    def refuse_empty(self, node: Node, key: str, advice: str) -> None:
        self.refuse(node, f"{key} is empty; {advice}, or remove it", key in self._sayable)

    def wrong(self, node: Node, key: str, wanted: str) -> None:
        seen = "empty" if node.is_empty else show(node.data(), 60)
        rule = f"{key} must be {wanted}"
        self.refuse(node, f"{rule}, but is {seen}", key in self._sayable and rule)

    def mapping(self, node: Node, key: str, known: Collection[str] | None = None) -> Fields:
        if not isinstance(node.value, dict):
            self.wrong(node, key, "a mapping")
            return {}
        if known is not None:
            for name, child in node.value.items():
                if name not in known:
                    self.refuse(
                        child, unknown("key", name, known), safe_unknown("key", name, known)
                    )
        return node.value

    def items(self, node: Node, key: str) -> list[Node]:
        """One item or a list of them, and never none."""
        if node.is_empty or node.value == []:
            self.refuse_empty(node, key, "give it at least one item")
            return []
        return node.value if isinstance(node.value, list) else [node]

    def text(self, node: Node | None, key: str) -> str:
        if node is None:
            return ""
        if isinstance(node.value, str) and node.value.strip():
            return node.value
        self.wrong(node, key, "text")
        return ""

    def choice(self, node: Node | None, key: str, choices: Collection[str]) -> str:
        word = self.text(node, key).strip().lower()
        if node and word and word not in choices:
            self.refuse(node, unknown(key, word, choices), f"unknown {key}")
        return word

    def reason(self, node: Node | None, key: str) -> str:
        """An excuse goes on the record, so a bare yes is not one."""
        text = self.text(node, key)
        word = text.strip().lower()
        if node is not None and word in ("true", "yes"):
            message = f"{key} takes the reason, as in `{key}: waiting for the new API`"
            self.refuse(node, message, key in self._sayable)
        return "" if word in ("false", "no", "null", "~") else text

    def flag(self, node: Node | None, key: str) -> bool:
        value = False if node is None else node.data()
        if node is not None and not isinstance(value, bool):
            self.wrong(node, key, "true or false")
        return value is True

    def whole_number(self, node: Node | None, key: str, most: int) -> int | None:
        if node is None:
            return None
        value = node.data()
        if type(value) in (int, float) and 1 <= value <= most and value == int(value):
            return int(value)
        self.wrong(node, key, f"a whole number from 1 to {most:,}")
        return 1

    def rate(self, node: Node, key: str) -> float:
        value = node.data()
        if type(value) in (int, float) and 0 <= value <= 1:
            return float(value)
        self.wrong(node, key, "a number from 0 to 1")
        return 0.0
