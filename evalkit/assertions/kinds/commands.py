"""The kinds that look at the shell commands that an agent ran, and the skills that it loaded."""

import re
from collections.abc import Iterator
from typing import Any

from evalkit.assertions.kind import CaseSource, Edits, Kind
from evalkit.assertions.kinds.data import read_value, value_faults
from evalkit.assertions.values import matches
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion
from evalkit.core.errors import NotObserved
from evalkit.core.trials import Action, Mismatch
from evalkit.core.wording import show, unknown
from evalkit.syntax import shapes
from evalkit.syntax.nodes import Node

_KEYS = ("command", "exit_code", "status")
_SHELL_TOOLS = ("bash", "shell", "shell_command", "exec_command", "run_shell_command")
_SPACE = r"(?:\s|\\\n)+"
_WORD = r"""(?:[^\s;&|'"\\]|\\.|'[^']*'|"[^"]*")+"""
_OPTIONS = rf"(?:{_SPACE}-{_WORD}(?:{_SPACE}(?!-){_WORD})?)*"
_ONLY_MENTIONS = re.compile(
    r"""(?:^|[\s'"/])(?:echo|printf|grep|rg|cat|which|man|install|command -v|#)\s[^;&|(\n]*\Z"""
)


class _Listed(Kind):
    """A kind that asks whether a list in the observation has an entry that fits."""

    field = ""

    def fits(self, spec: Any, entry: Any) -> bool:
        return bool(spec == entry)

    def example(self, spec: Any) -> Any:
        return spec

    def asked_for(self, tool: str, action: Action, reported: list[Any]) -> list[Any]:
        """Returns the entries that an action stands for, since a sub-agent's may go unreported."""
        return []

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        entries, wanted = view.need(self.field), f"{self.field[:-1]} {show(assertion.spec)}"
        if self.stance == "forbid":
            actions = [a for a in view.fields.get("actions", ()) if isinstance(a.get("args"), dict)]
            asked = [e for a in actions for e in self.asked_for(a["name"].lower(), a, entries)]
            entries = [*entries, *asked]
        found = [each for each in entries if self.fits(assertion.spec, each)]
        if self.stance == "forbid":
            return Mismatch(f"no {wanted}", show(found[0], 200)) if found else None
        return None if found else Mismatch(f"a {wanted}", show(entries, 400) if entries else "none")

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        from evalkit.assertions.tampering import Tamper

        if self.stance == "require":
            yield Tamper((self.field,), [], f"drop all {self.field}")
        else:
            entries = [*fields[self.field], self.example(assertion.spec)]
            yield Tamper((self.field,), entries, f"add a {self.field[:-1]}")


class RequireSkill(_Listed):
    field, stance, banned_by = "skills", "require", "forbid_skill"


class ForbidSkill(_Listed):
    field, stance = "skills", "forbid"

    def asked_for(self, tool: str, action: Action, reported: list[Any]) -> list[Any]:
        args = action["args"]
        if tool in ("skill", "activate_skill") and action["status"] != "error":
            return [args.get("skill") or args.get("name")]
        if tool in (*_SHELL_TOOLS, "read", "read_file"):
            return re.findall(r"(?<!\w)\.\w[\w/]*/skills/([\w.-]+)/SKILL\.md", str(args))
        return []


class _CommandKind(_Listed):
    field, cell = "commands", "structure"

    def spec(self, node: Node, source: CaseSource) -> Any:
        return read_value(node) if isinstance(node.value, dict) else super().spec(node, source)

    def faults(self, spec: Any, has_item: bool) -> Iterator[str]:
        parts = _parts(spec)
        if not parts or not str(parts.get("command", "any")).strip():
            yield "a command matcher is words such as `git push`, or {command, exit_code, status}"
        for key, operand in parts.items():
            if key not in _KEYS:
                yield unknown("command key", str(key), _KEYS)
            elif isinstance(operand, dict):
                yield from value_faults(operand)
            elif key == "status" and operand not in ("ok", "error"):
                yield unknown("status", str(operand), ("ok", "error"))

    def fits(self, spec: Any, entry: Any) -> bool:
        parts = _parts(spec)
        if isinstance(parts.get("command"), str):
            # A ban also holds with options between its words, as in `git -C app push`.
            gap = _OPTIONS + _SPACE if self.stance == "forbid" else _SPACE
            words = gap.join(map(re.escape, parts.pop("command").split()))
            line = entry["command"]
            starts = [each.start() for each in re.finditer(rf"(?<![\w.-]){words}(?![\w.-])", line)]
            if self.stance == "require":  # `pip install pytest` does not run pytest
                starts = [at for at in starts if not _ONLY_MENTIONS.search(line[:at])]
            if not starts:
                return False
        if not all(matches(parts[key], entry[key]) for key in parts if entry[key] is not None):
            return False
        if untold := [key for key in parts if entry[key] is None]:
            raise NotObserved(f"the {untold[0]} of {show(entry['command'])} was not observed")
        return True

    def example(self, spec: Any) -> Any:
        from evalkit.assertions.tampering import value_example

        return {"command": "true", "exit_code": 0, "status": "ok"} | value_example(_parts(spec))

    def shape(self) -> shapes.Schema:
        keys = dict.fromkeys(_KEYS, shapes.ANYTHING)
        return shapes.one_or_list(shapes.text_or(shapes.closed(keys, keys)))


class RequireCommand(_CommandKind):
    stance, banned_by = "require", "forbid_command"


class ForbidCommand(_CommandKind):
    stance = "forbid"

    def asked_for(self, tool: str, action: Action, reported: list[Any]) -> list[Any]:
        said = action["args"].get("command") or action["args"].get("cmd")
        command = " ".join(map(str, said)) if isinstance(said, list) else str(said or "")
        if tool not in _SHELL_TOOLS or any(each["command"] == command for each in reported):
            return []
        status = "error" if action["status"] == "error" else None
        return [{"command": command, "exit_code": None, "status": status}]


def _parts(spec: Any) -> dict[str, Any]:
    return dict(spec) if isinstance(spec, dict) else {"command": spec}
