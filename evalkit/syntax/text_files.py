"""Reads a text file within the size limit, and turns offsets in a text into line numbers."""

import re
import stat
from bisect import bisect_right
from collections.abc import Iterable
from pathlib import Path

from evalkit.core.errors import Refused
from evalkit.core.limits import MAX_FILE_BYTES
from evalkit.syntax.nodes import Span

SIZE_LIMIT = f"the limit of {MAX_FILE_BYTES // 2**20} MB"


def check_file(path: Path, name: str) -> None:
    """Refuses a file that is too large, and a pipe or a device, which may never end."""
    try:
        status = path.stat()
    except OSError as error:
        raise unreadable(name, error) from None
    if not stat.S_ISREG(status.st_mode):
        raise Refused.at(name, None, "cannot be read: it is not a regular file", safe=True)
    if status.st_size > MAX_FILE_BYTES:
        message = f"the file is over {SIZE_LIMIT}; split it into several"
        raise Refused.at(name, None, message, safe=True)


def unreadable(name: str, error: OSError) -> Refused:
    return Refused.at(name, None, f"cannot be read: {error.strerror or error}", safe=True)


def read_text(path: Path, name: str) -> str:
    """Returns a file's UTF-8 text, less any BOM, with every line ending as a line feed."""
    check_file(path, name)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise unreadable(name, error) from None
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        raise _not_utf8(name, line, f"byte 0x{error.object[error.start]:02X}") from None
    if (position := text.find("\0")) >= 0:
        raise _not_utf8(name, text.count("\n", 0, position) + 1, "a NUL byte, as UTF-16 does")
    return text


def _not_utf8(name: str, line: int, found: str) -> Refused:
    is_table = name.lower().endswith((".csv", ".tsv"))
    in_excel = ' (in Excel: Save As, "CSV UTF-8" or .xlsx)' if is_table else ""
    message = f"the file is not UTF-8 text: it holds {found}. Save it as UTF-8{in_excel}"
    return Refused.at(name, line, message, safe=True)


class Lines:
    """Turns offsets into line numbers, which count from 1."""

    def __init__(self, text: str) -> None:
        self.starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", text))]

    def at(self, offset: int) -> int:
        return bisect_right(self.starts, offset)

    def spanned(self, start: int, end: int) -> range:
        return range(self.at(start), self.at(max(start, end - 1)) + 1)

    def bounds(self, offset: int) -> tuple[int, int | None]:
        line = self.at(offset)
        return self.starts[line - 1], self.starts[line] if line < len(self.starts) else None


def spliced(text: str, changes: Iterable[tuple[Span, str]]) -> str:
    """Returns the text with each span replaced. The spans are in order, and do not overlap."""
    pieces, copied = [], 0
    for (start, end), new in changes:
        pieces += [text[copied:start], new]
        copied = end
    return "".join([*pieces, text[copied:]])
