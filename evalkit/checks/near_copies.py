"""Finds copies and near copies of many texts, without comparing each with everything."""

import html
import re
import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice

import regex
from rapidfuzz import fuzz, process
from rapidfuzz.distance import Indel, LCSseq

from evalkit.syntax.text_files import Lines
from evalkit.syntax.words import fold, is_unspaced

NEAR_COPY = 90
NEAR_REPEAT = 95

# Eight characters from the start of a word, or three in scripts that may not mark words.
_SEED = re.compile(r"(?=([^\0-\u0dff]..|(?<![^ ]).{8}))")
_MOST_TRIES = 40
_FEWEST_BYTES = 16  # a shorter stretch resembles an input by chance
_LONGEST_PASSAGE = 2000
_FILE_BREAK = "\n" * 40

Place = tuple[str, int]


class SourceIndex:
    """The words of all source files, indexed by short stretches of them called seeds."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        parts: list[str] = []
        self._starts: list[int] = []
        self._places: list[Place] = []
        size = 0
        for name, text in texts.items():
            for line, piece in pieces(text):
                self._starts.append(size)
                self._places.append((name, line))
                parts.append(piece)
                size += len(piece)
            parts.append(f"{_FILE_BREAK} ")
            size += len(parts[-1])
        self._text = "".join(parts)
        self._seeds: dict[str, list[int]] = defaultdict(list)
        for seed in _SEED.finditer(self._text):
            self._seeds[seed[1]].append(seed.start())

    def copies(self, text: str) -> list[Place]:
        """Returns where each copy of a text starts. A long one must have every passage there."""
        wanted = words(text)
        if not wanted:
            return []
        size = len(wanted) // (len(wanted) // _LONGEST_PASSAGE + 1) + 1
        first, *rest = (wanted[at : at + size] for at in range(0, len(wanted), size))
        starts = self._find(first)
        if not starts or not all(map(self._find, rest)):
            return []
        return [self._places[max(bisect_right(self._starts, at) - 1, 0)] for at in sorted(starts)]

    def _find(self, wanted: str) -> list[int]:
        seeds = [(self._seeds.get(seed[1], []), seed.start()) for seed in _SEED.finditer(wanted)]
        starts = self._exact(wanted, [seed for seed in seeds if seed[1]])
        seeds.sort(key=lambda seed: len(seed[0]))
        guesses = (at - offset for positions, offset in seeds for at in positions)
        for guess in dict.fromkeys(islice(guesses, _MOST_TRIES + len(seeds))):
            is_new = all(abs(guess - start) > len(wanted) // 2 for start in starts)
            if is_new and (start := self._near(wanted, guess)) is not None:
                starts.append(start)
        return starts

    def _exact(self, wanted: str, seeds: list[tuple[list[int], int]]) -> list[int]:
        """Finds exact copies. The first word's seed is not used, as it may be joined to another."""
        if seeds:
            positions, offset = min(seeds, key=lambda seed: len(seed[0]))
            if len(positions) < len(self._text) // 1000:
                return [
                    at - offset for at in positions if self._text.startswith(wanted, at - offset)
                ]
        starts, at = [], self._text.find(wanted)
        while at >= 0:
            starts.append(at)
            at = self._text.find(wanted, at + len(wanted))
        return starts

    def _near(self, wanted: str, guess: int) -> int | None:
        """Returns the start of a near copy that lies about here, if there is one."""
        slack = len(wanted) // 4
        left = max(guess - slack, 0)
        window = self._text[left : max(guess + len(wanted) + slack, 0)]
        fewest_shared = len(wanted) * NEAR_COPY // (200 - NEAR_COPY)
        if not LCSseq.similarity(wanted, window, score_cutoff=fewest_shared):
            return None
        shifts = range(0, 2 * slack + 1, slack // 20 + 1)
        tails = [window[shift:] for shift in shifts]
        start = shifts[process.extract(wanted, tails, scorer=fuzz.ratio, limit=1)[0][2]]
        ends = (window[start : len(window) - shift] for shift in shifts)
        best = process.extractOne(wanted, ends, scorer=fuzz.ratio, score_cutoff=NEAR_COPY)
        if not best or len(best[0].strip().encode()) < _FEWEST_BYTES:
            return None
        return left + start + window.startswith(" ", start)


class ConversationIndex:
    """Finds, among many texts, one that is nearly the same as another in whole."""

    def __init__(self, texts: list[str]) -> None:
        self._texts = sorted(texts, key=len)
        self._known = set(texts)
        self._sketches = [_sketch(text) for text in self._texts]

    def repeated_by(self, text: str) -> str | None:
        if text in self._known:
            return text
        longest = len(text) * (200 - NEAR_REPEAT) // NEAR_REPEAT
        low = bisect_left(self._texts, len(text) * NEAR_REPEAT // (200 - NEAR_REPEAT), key=len)
        high = bisect_right(self._texts, longest, key=len)
        close = process.extract(
            _sketch(text),
            self._sketches[low:high],
            scorer=Indel.distance,
            score_cutoff=(len(text) + longest) * (100 - NEAR_REPEAT) // 100,
            limit=None,
        )
        for _, _, index in close:
            other = self._texts[low + index]
            most = (len(text) + len(other)) * (100 - NEAR_REPEAT) // 100
            if Indel.distance(text, other, score_cutoff=most) <= most:
                return other
        return None


def _sketch(text: str) -> str:
    """Keeps about a quarter of the alphabet. Sketches never differ by more than their texts do."""
    return "".join([letter for letter in text if ord(letter) % 4 == 0 and letter != " "])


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
    """Yields each line's number and its words, spaced so that the pieces join into one text."""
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
    """Joins string literals that were split in code. Comments between their pieces come last."""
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
