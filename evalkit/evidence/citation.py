"""The values that describe a citation as written, and what checking it found."""

from typing import Literal

from msgspec import Struct

from evalkit.syntax.nodes import Span

Form = Literal["anchor", "symbol", "link", "pinned", "line", "path"]
Wrapping = Literal["code", "plain", "html", "link"]
Doubt = Literal["unknown_form", "file_unclear", "no_claim"]
Origin = Literal["", "stale", "invented", "unknown"]
Fate = Literal["", "moved", "renamed", "removed"]
Status = Literal["verified", "drifted", "weak", "broken", "unverifiable", "exempt"]

# Why a citation has its status. Codes are stored, so they may be added but not renamed.
_CODES: dict[Status, str] = {
    "verified": "found since_gone",
    "drifted": "wrong_line list_apart shared_reference",
    "weak": "no_anchor only_keyword too_short only_in_comments not_as_written ambiguous_path",
    "broken": "not_found no_member not_defined no_such_line no_file not_a_file outside_project",
    "unverifiable": (
        "unknown_repo no_history unknown_commit not_fetched unreadable in_submodule lfs_pointer"
    ),
    "exempt": "fenced example placeholder",
}
STATUS_OF = {code: status for status, codes in _CODES.items() for code in codes.split()}


class Citation(Struct, frozen=True, kw_only=True):
    """One citation in a document.

    `lines` is the stated range, with both ends the same for one line.

    A link's `path` is decoded, and starts from the document's folder, or from the root after a
    slash. A symbol's `anchor` keeps its inner `::`. `first_at` and `last_at` are the digits of the
    range's ends, wherever they are written. `exempt` is the code for why it is not checked.

    `span` is all of it, with its backticks, `<code>` tags or link, which `wrapping` names, and with
    lines that follow them, as in "`a.py` (lines 3-9)". So a code span can take its place whole.
    `listed` has each range of a list such as `a.py:3,9-12`, whose `lines` reach over them all.
    """

    doc: str
    line: int
    span: Span
    form: Form
    path: str
    is_link: bool = False
    wrapping: Wrapping = "code"
    anchor: str = ""
    lines: tuple[int, int] | None = None
    listed: tuple[tuple[int, int], ...] = ()
    first_at: tuple[Span, ...] = ()
    last_at: tuple[Span, ...] = ()
    repo: str = ""
    commit: str = ""
    exempt: str = ""


class PassedOver(Struct, frozen=True):
    """Text that looks like a citation, and is not checked."""

    doc: str
    line: int
    text: str
    code: Doubt


class CitationVerdict(Struct, frozen=True):
    """The result of checking a citation.

    `moved_to` is the range that a drifted one should state, and `file` is what was read.
    """

    code: str
    message: str
    moved_to: tuple[int, int] | None = None
    file: str = ""

    @property
    def status(self) -> Status:
        return STATUS_OF[self.code]


class Checked(Struct, frozen=True):
    """A citation with its verdict.

    It is stored, so fields may be added but not changed. `adopted` marks a debt in the ratchet.

    A broken citation has a `past`. A stale one held at the commit `was`, and has since met `fate`.
    """

    doc: str
    line: int
    path: str
    anchor: str
    status: Status
    message: str
    repo: str = ""
    commit: str = ""
    lines: tuple[int, int] | None = None
    adopted: bool = False
    code: str = ""
    file: str = ""
    past: Origin = ""
    was: str = ""
    fate: Fate = ""


class Left(Struct, frozen=True):
    """A line-only citation that `--upgrade` did not rewrite, and why."""

    doc: str
    line: int
    path: str
    lines: tuple[int, int] | None
    code: str
    message: str


class Upgrade(Struct, frozen=True):
    rewritten: int
    left: list[Left]
