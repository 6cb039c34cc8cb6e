"""What a column's heading means, and which row is the header."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from evalkit.assertions.registry import KINDS, kind_named
from evalkit.model.errors import Safe
from evalkit.model.wording import show, unknown
from evalkit.suite.keys import CASE_KEYS
from evalkit.suite.sheets.notes import is_for_notes
from evalkit.syntax.faults import safe_unknown
from evalkit.syntax.sheets.grid import Row

Column = tuple[str, ...]
"""The keys that lead to a column's value in a case, such as ("given", "user", "name")."""

IGNORED: Column = ()
ID: Column = ("id",)
INPUT: Column = ("input",)
TURN: Column = ("turn",)
HEADER_WITHIN = 100
"""The header is among this many rows that hold something."""

_LONGEST_HEADING = 1000  # Data cells are tried as headings too, and may be huge.
_NESTED_KEYS = ("given", "expected")
_SPACING = re.compile(r"[\s_\-\u200b-\u200d\ufeff]+")


def _fold(heading: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", heading)).casefold()


_KEYS = {_fold(key): key for key in (*CASE_KEYS, "turn")}


class Headings:
    """The built-in headings, and those that `[columns]` maps to them."""

    def __init__(self, columns: Mapping[str, str]) -> None:
        self._own = list(columns)
        self._mapped = {_fold(heading): key for heading, key in columns.items()}

    def column(self, heading: str) -> Column | None:
        if len(heading) > _LONGEST_HEADING:
            return None
        heading = self._mapped.get(_fold(heading), heading)
        folded = _fold(heading)
        if folded.startswith("#"):
            return IGNORED
        first, *path = (part.strip() for part in heading.split("."))
        key = _KEYS.get(_fold(first))
        if key is None:
            return IGNORED if is_for_notes(heading) else None
        if not all(path):
            return None
        if not path or key in _NESTED_KEYS:
            return (key, *path)
        return (key, ".".join(path)) if kind_named(key).takes_paths else None

    def explain_unknown(self, heading: str) -> tuple[str, Safe]:
        heading = heading.strip()[:_LONGEST_HEADING]
        meant = self._mapped.get(_fold(heading), heading)
        _, dot, path = meant.partition(".")
        path_keys = [key for key in KINDS if kind_named(key).takes_paths]
        paths = [f"{key}.{path if dot else '<path>'}" for key in (*path_keys, *_NESTED_KEYS)]
        known = [key for key in (*_KEYS.values(), *paths, "notes", *self._own) if key != meant]
        message = unknown("column", meant, known)
        if meant != heading:
            return f"[columns] maps {show(heading)} to an {message}", False
        advice = "to keep a column, map it under [columns] or start its name with #"
        return f"{message} ({advice})", safe_unknown("column", meant, known)

    def score(self, row: Row) -> int:
        """How many different case columns the row names."""
        return len({self.column(cell.text) for cell in row.cells.values()} - {None, IGNORED})

    def find_header(self, rows: Sequence[Row]) -> int:
        """The first row that names two columns, since a title may be one column's name.

        Failing that, the row most like a header, so that its faults can be reported.
        """
        likeness = []
        for index, row in enumerate(rows[:HEADER_WITHIN]):
            score = self.score(row)
            if score >= 2:
                return index
            likeness.append((len(row.cells) > 1, score))
        return likeness.index(max(likeness))
