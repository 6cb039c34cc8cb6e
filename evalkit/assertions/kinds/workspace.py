"""The kinds that look at a trial's workspace: what changed, what files say, and what passes."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from posixpath import normpath
from typing import Any

from evalkit.assertions.kind import NO_SPEC, CaseSource, Edits, Item, Kind
from evalkit.assertions.kinds.data import AtPaths, ValueKind, read_value
from evalkit.assertions.values import MISSING, compare_at
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion
from evalkit.core.errors import CannotCheck
from evalkit.core.formats import digest
from evalkit.core.trials import Mismatch
from evalkit.core.wording import show
from evalkit.syntax import shapes
from evalkit.syntax.nodes import Node


def is_covered(path: str, globs: Iterable[str]) -> bool:
    """Says whether a glob names a path or a folder above it. With no slash, any depth counts."""
    for glob in globs:
        plain = normpath(glob).lstrip("/")
        forms = {plain, plain.replace("**/", "")}
        if "/" not in glob.rstrip("/"):
            if any(fnmatchcase(part, plain) for part in path.split("/")):
                return True
        elif any(fnmatchcase(path, form + end) for form in forms for end in ("", "/*")):
            return True
    return False


def _path_faults(path: str) -> list[str]:
    is_outside = normpath(path).split("/")[0] in ("", ".", "..")
    return [f"{show(path)} must be a path inside the workspace"] if is_outside else []


class Changed(ValueKind):
    is_single = True

    def read(self, node: Node, source: CaseSource) -> list[Item]:
        spec = read_value(node)
        spec = [spec] if spec and isinstance(spec, str) else spec
        if not isinstance(spec, list | dict):
            source.reader.wrong(node, self.name, "a list of paths, or a matcher of one")
        is_plain = isinstance(spec, list) and all(isinstance(each, str) for each in spec)
        return [(node, "", sorted(spec) if is_plain else spec)]

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        return compare_at(assertion.spec, view.need("changed"), "changed", "")

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        from evalkit.assertions.tampering import Tamper, value_edits

        yield Tamper(("changed",), [*fields["changed"], "another-file"], "change another file")
        yield from value_edits(assertion.spec, ("changed",), fields["changed"])

    def shape(self) -> shapes.Schema:
        return shapes.ref("value")


class ForbidChange(Kind):
    stance = "forbid"

    def faults(self, spec: Any, has_item: bool) -> Iterable[str]:
        return _path_faults(spec)

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        found = [path for path in view.need("changed") if is_covered(path, [assertion.spec])]
        expected = f"no change to {show(assertion.spec)}"
        return Mismatch(expected, f"changes to {show(found)}") if found else None

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        from evalkit.assertions.tampering import Tamper

        path = re.sub(r"[*?]+", "x", re.sub(r"\[(.).*?\]", r"\1", normpath(assertion.spec)))
        yield Tamper(("changed",), sorted([*fields["changed"], path]), f"change {path}")


class Files(AtPaths):
    def read(self, node: Node, source: CaseSource) -> list[Item]:
        reader = source.reader
        if node.value == {}:
            reader.refuse_empty(node, self.name, "name at least one file")
        paths = reader.mapping(node, self.name)
        for path, item in paths.items():
            for fault in _path_faults(path):
                reader.invalid(item, self.name, f"files: {fault}")
        return [(item, normpath(path), read_value(item)) for path, item in paths.items()]

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        text = view.need("files").get(assertion.path, MISSING)
        if text is None and assertion.spec not in ({"$any": True}, {"$absent": True}):
            raise CannotCheck(f"{assertion.path} is binary or over 1 MB; check it with `verify`")
        return compare_at(assertion.spec, text, assertion.path, "")

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        from evalkit.assertions.tampering import Tamper, value_edits

        path = ("files", assertion.path)
        yield from value_edits(assertion.spec, path, fields["files"].get(assertion.path, MISSING))
        if assertion.spec in ({"$any": True}, {"$absent": False}):
            yield Tamper(path, MISSING)


class Verify(Kind):
    """A command that must succeed. The runner runs it, and notes the outcome in `verified`."""

    cell = "structure"
    is_single = True

    def spec(self, node: Node, source: CaseSource) -> Any:
        reader = source.reader
        fields = reader.mapping(node, self.name, ("run", "restore"))
        if not isinstance(node.value, dict):
            return NO_SPEC
        if "run" not in fields or not isinstance(fields["run"].value, list):
            reader.wrong(node, self.name, "a mapping such as {run: [python, test_calc.py]}")
            return NO_SPEC
        words = {k: [reader.text(n, k) for n in reader.items(v, k)] for k, v in fields.items()}
        return {"run": words["run"], "restore": words.get("restore", [])}

    def faults(self, spec: Any, has_item: bool) -> Iterable[str]:
        return [fault for path in spec["restore"] for fault in _path_faults(path)]

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        view.need("changed")
        command = show(" ".join(assertion.spec["run"]))
        outcome = view.fields.get("verified", {}).get(digest(assertion.spec), {})
        if outcome.get("passed") is None:
            raise CannotCheck(f"{command} did not run: {outcome.get('said', 'run the case again')}")
        return None if outcome["passed"] else Mismatch(f"{command} to succeed", outcome["said"])

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        from evalkit.assertions.tampering import Tamper

        failed = {"passed": False, "said": "exited with 1"}
        yield Tamper(("verified", digest(assertion.spec)), failed, "make the command fail")

    def shape(self) -> shapes.Schema:
        words = dict.fromkeys(("run", "restore"), shapes.one_or_list(shapes.TEXT))
        return shapes.closed(words, words, "run")
