"""Puts ${NAME} in place of the credentials in an address or a command."""

import os
import re
from collections.abc import Sequence

_SECRET_NAME = (
    r"(?:[\w.-]*(?:api_?key|token|secret|password|passwd|credentials?)"
    r"|(?:[\w.-]*[_.-])?(?:key|auth|pass|pwd|sig|signature))"
)
_SHORTEST_IN_ENVIRONMENT = 8
"""A shorter value, such as `none`, may well occur by chance."""

_SHAPES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"://[^/?#:@\s]*:(?P<value>[^/?#\s]+)@",
        r"://(?P<value>[^/?#:@\s]+)@",
        r"\b(?:Bearer|Basic) +(?P<value>[^\s'\"]{8,})",
        rf"(?:^|[?&;\s])(?P<name>{_SECRET_NAME})(?:=|: +)(?P<value>[^&#\s]+)",
        r"(?<![\w-])(?P<value>sk-[\w-]{16,})",
    )
]
_FLAG = re.compile(rf"--?+(?!no-)(?P<name>{_SECRET_NAME})", re.IGNORECASE)


class Credentials:
    def __init__(self) -> None:
        self.variables: dict[str, str] = {}
        """The name that stands for each value taken out so far."""

    def without(self, text: str) -> str:
        for name, value in sorted(os.environ.items(), key=lambda item: -len(item[1])):
            is_secret = re.fullmatch(_SECRET_NAME, name, re.IGNORECASE) and name != "PWD"
            if is_secret and len(value) >= _SHORTEST_IN_ENVIRONMENT and value in text:
                text = text.replace(value, f"${{{self.variables.setdefault(value, name)}}}")
        for shape in _SHAPES:
            text = shape.sub(self._replaced, text)
        return text

    def without_in_command(self, words: Sequence[str]) -> list[str]:
        cleaned: list[str] = []
        for word in map(self.without, words):
            flag = _FLAG.fullmatch(cleaned[-1]) if cleaned and not word.startswith("-") else None
            cleaned.append(self._variable(flag["name"], word) if flag else word)
        return cleaned

    def _replaced(self, found: re.Match[str]) -> str:
        variable = self._variable(found.groupdict().get("name", "secret"), found["value"])
        before = found.string[found.start() : found.start("value")]
        return before + variable + found.string[found.end("value") : found.end()]

    def _variable(self, name: str, value: str) -> str:
        if "${" in value or "{{" in value:
            return value
        name = "AGENT_" + re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_")
        if name in self.variables.values():
            name += f"_{len(self.variables) + 1}"
        return f"${{{self.variables.setdefault(value, name)}}}"
