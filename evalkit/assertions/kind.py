"""The base class of every kind of assertion."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Protocol

from evalkit.assertions.view import View
from evalkit.core.cases import Assertion, DecimalMark
from evalkit.core.errors import CannotCheck
from evalkit.core.formats import digest
from evalkit.core.trials import Mismatch, Verdict
from evalkit.core.wording import show
from evalkit.syntax.nodes import Node, Reader
from evalkit.syntax.shapes import TEXT, Schema, one_or_list

if TYPE_CHECKING:
    pass

if TYPE_CHECKING:
    from evalkit.assertions.tampering import Tamper

Item = tuple[Node, str, Any]
"""One assertion as it was read: where it stands, its dotted path if it has one, and its spec."""
Edits = Iterable["Tamper"]
CellSyntax = Literal["value", "structure", "lines", "text matchers", "actions"]

NO_SPEC = object()
_LONGEST_LABEL = 40


class CaseSource(Protocol):
    """The case file that is being read, and what a kind may ask of its project."""

    reader: Reader
    has_judge: bool

    def schema_file(self, node: Node) -> Any:
        """Returns the data of the file that a node names, or None once that is refused."""


class Kind:
    """One kind of assertion.

    A subclass needs `decide` and `edits`. By default its value is a text, or a list of them.
    """

    cell: CellSyntax = "lines"
    """How a spreadsheet's cell is read."""
    is_single = False
    """The key's whole value is one assertion, even if it is a list."""
    takes_paths = False
    """The key maps dotted paths to specs, so `key.path` is a column too."""
    is_grouped = False
    """The items of one list compete for what was observed."""
    stance: Literal["require", "forbid", ""] = ""
    banned_by = ""
    """The kind that contradicts this one when their `subjects` meet."""
    marks = ""
    """The field in which a report highlights the spec, as a text matcher."""
    is_about_actions = False
    is_open = False
    """It can say anything, so tampering searches for an edit and does not ask `edits`."""
    needs_judge = False
    loads_code = False
    """Its spec is a `module:function` of the project."""

    def __init__(self, name: str) -> None:
        self.name = name

    def read(self, node: Node, source: CaseSource) -> list[Item]:
        reader = source.reader
        if not self.is_single:
            nodes = reader.items(node, self.name)
        elif node.is_empty:
            reader.refuse_empty(node, self.name, "give it a value")
            return []
        else:
            nodes = [node]
        return [(one, "", spec) for one in nodes if (spec := self.spec(one, source)) is not NO_SPEC]

    def spec(self, node: Node, source: CaseSource) -> Any:
        """Reads one item as plain data, or returns NO_SPEC once it is refused."""
        return source.reader.text(node, self.name) or NO_SPEC

    def faults(self, spec: Any, has_item: bool) -> Iterable[str]:
        """Says why a spec is malformed, or could never fail."""
        return ()

    def faults_under(self, mark: DecimalMark, spec: Any, has_item: bool) -> Iterable[str]:
        """Returns a spec's faults in a project with this decimal mark."""
        return self.faults(spec, has_item)

    def label(self, path: str, spec: Any) -> str:
        """Names an assertion by what it says, so that its id survives edits around it."""
        if path:
            return f"{self.name}.{path}"
        if self.is_single:
            return self.name
        readable = isinstance(spec, str) and len(spec) <= _LONGEST_LABEL and spec.isprintable()
        return f"{self.name}[{spec if readable else '#' + digest(spec, 8)}]"

    def subjects(self, spec: Any) -> list[str]:
        """Returns keys for what a spec speaks of, most exact first, to find contradictions."""
        return [digest(spec)]

    def forbids_attempts(self, spec: Any) -> bool:
        """Says whether a spec bans a call whatever came of it."""
        return False

    def claims(self, assertion: Assertion) -> list[Any]:
        """Returns the separate things that an assertion demands, for `implies`."""
        return [assertion.spec]

    def implies(self, claim: Any, other: Any) -> bool:
        """Says whether the first claim can be shown to be at least as strict as the other."""
        from evalkit.assertions.implication import is_same

        return is_same(claim, other)

    def action_names(self, spec: Any) -> list[str]:
        """Returns the literal names of actions in a spec, which may be malformed."""
        return []

    def expression(self, spec: Any) -> str:
        """Returns the CEL that a spec evaluates, if any."""
        return ""

    def rests_on_observation(self, spec: Any) -> bool:
        """Says whether the verdict depends on the observation alone, and no clock or disk."""
        return "seconds" not in self.expression(spec)

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        """Returns how the view misses the assertion, or None for a pass.

        Raises CannotCheck if it cannot tell.
        """
        raise CannotCheck(f"{show(self.name)} cannot be checked from the observation alone")

    def shown_by_part(self, spec: Any) -> Verdict | None:
        """Returns the verdict that the first turns of a conversation are enough to settle."""
        if not self.stance:
            return None
        return "pass" if self.stance == "require" else "fail"

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        """Yields changes to what was observed that may make the assertion fail.

        With none it stays unproven.
        """
        return ()

    def shape(self) -> Schema:
        """Returns the JSON Schema of the key's value, for editors."""
        return one_or_list(TEXT)

    def definitions(self) -> dict[str, Schema]:
        """Returns the named schemas that `shape` refers to."""
        return {}


class Outside(Protocol):
    """The I/O that the runner does for a kind."""

    def call_function(self, name: str, turn: dict[str, Any]) -> dict[str, Any]:
        """Calls the user's function, and returns whether it `passed` and its `detail`."""

    def ask_judge(self, instructions: str, data: str | list[Any]) -> str: ...


class AskingKind(Kind):
    """A kind that the observation alone does not decide."""

    def ask(self, assertion: Assertion, view: View, outside: Outside) -> Mismatch | None:
        raise NotImplementedError
