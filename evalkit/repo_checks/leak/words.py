"""Reduces a source file, or an input, to the words that someone typed into it."""

import html
import re
import sys
from collections.abc import Iterator

import regex

from evalkit.syntax.folding import fold, is_unspaced
from evalkit.syntax.offsets import Lines

_ESCAPE = re.compile(
    r"(?<!\\)\\++(?:[ux]\{(?P<braced>[0-9a-fA-F]{1,6})\}|U(?P<long>[0-9a-fA-F]{8})"
    r"|(?P<units>u[0-9a-fA-F]{4}(?:\\+u[0-9a-fA-F]{4})*)"
    r"|(?P<bytes>x[0-9a-fA-F]{2}(?:\\+x[0-9a-fA-F]{2})*)|[nrt])"
)
_ENTITY = re.compile(r"&#?\w{1,32};")
_COMMENT = r"(?:\#|//|--)[^\n]{0,500}+|/\*[^\n]{0,200}?\*/"
# What stands between two pieces of one text: "a" + "b", "a" \ f"b", s += "b", .append("b").
_SEAM = re.compile(
    rf"""["'`] (?P<between> (?: [\s+.&|~<>\\_,;()] | {_COMMENT} ){{0,400}}+ )
        (?: [\w$.]{{1,60}}+ [ ]? (?: [+.]= | << ) [ ]? | (?i: [\w.]{{0,60}}
            (?: append | concat | push | push_str | write | writestring | add ) ) \( )?
        (?: [rbfuRBFUL@$]{{1,2}} | u8 )? ["'`]
      | \\\n[ \t]*""",
    re.VERBOSE,
)
_COMMENTS = re.compile(_COMMENT)
_ALTERNATIVE = re.compile(r"(?<=[^\s|])\|(?=[^\s|])|\(\?:")
_NOT_A_WORD = regex.compile(r"[^\w\0]+")
_JOINED = "\0"
# Too long for a near copy to bridge, so that a row of keywords does not read as a sentence.
_NEXT_ITEM = f" {'_' * 12} "


def words(text: str) -> str:
    return "".join(piece for _, piece in pieces(text))


def pieces(text: str) -> Iterator[tuple[int, str]]:
    """Each line's number and its words, spaced so that the pieces join into one text."""
    last = ""
    for number, line in _lines(text):
        plain = fold(_ENTITY.sub(lambda m: html.unescape(m[0]), _ESCAPE.sub(_unescaped, line)))
        plain = _ALTERNATIVE.sub(_NEXT_ITEM, plain.replace("'", ""))
        piece = fold(_NOT_A_WORD.sub(" ", plain))
        piece = piece.removesuffix(_JOINED) if piece.endswith(_JOINED) else f"{piece} "
        if body := piece.strip():
            is_apart = last.endswith(" ") or piece.startswith(" ")
            tail = last.rstrip()[-1:]
            is_spaced = tail and not is_unspaced(tail) and not is_unspaced(body[0])
            yield number, f" {body}" if is_apart and is_spaced else body
            last = piece
        else:
            last = last[-2:] if not piece else f"{last.rstrip()[-1:]} "


def _lines(text: str) -> list[tuple[int, str]]:
    """Comments that interrupt a split literal come last."""
    text = text.replace(_JOINED, " ")
    comments: list[tuple[int, str]] = []
    numbers = Lines(text)

    def close(seam: re.Match[str]) -> str:
        between = seam["between"] or ""
        if "\n" not in seam[0]:
            if between.strip() == ",":
                return _NEXT_ITEM
            return "" if between.strip() in ("+", ".", "..", "&", "||", "<>") else seam[0]
        for number, row in enumerate(between.split("\n"), numbers.at(seam.start())):
            comments.extend((number, comment) for comment in _COMMENTS.findall(row))
        gap = " " if "," in _COMMENTS.sub("", between) else ""
        return gap + f"{_JOINED}\n" * seam[0].count("\n")

    return [*enumerate(_SEAM.sub(close, text).split("\n"), 1), *comments]


def _unescaped(escape: re.Match[str]) -> str:
    if digits := escape["braced"] or escape["long"]:
        text = chr(min(int(digits, 16), sys.maxunicode))
    elif run := escape["units"] or escape["bytes"]:
        data = bytes.fromhex(re.sub(r"[\\ux]", "", run))
        text = data.decode("utf-16-be" if escape["units"] else "utf-8", "replace")
    else:
        text = " "
    return text.replace(_JOINED, " ")
