"""Finds copies and near copies of many texts, without comparing each with everything."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping
from itertools import islice

from rapidfuzz import fuzz, process
from rapidfuzz.distance import Indel, LCSseq

from evalkit.repo_checks.leak.words import pieces, words

NEAR_COPY = 90
NEAR_REPEAT = 95

# Eight characters from the start of a word, or three in scripts that may not mark words.
_SEED = re.compile(r"(?=([^\0-\u0dff]..|(?<![^ ]).{8}))")
_MOST_TRIES = 40
_FEWEST_BYTES = 16  # a shorter stretch resembles an input by chance
_LONGEST_PASSAGE = 2000
_FILE_BREAK = "\n" * 40

Place = tuple[str, int]


class Sources:
    """The words of all source files, indexed by their seeds."""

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
        """Where each copy starts. A long text is there if every passage of it is."""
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
        """`seeds` lacks the first word's, since a copy may be joined to what stands before it."""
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
        """The start of a near copy that lies about here."""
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


class Conversations:
    """Texts to be compared whole."""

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
    """About a quarter of the alphabet. Sketches never differ by more than their texts do."""
    return "".join([letter for letter in text if ord(letter) % 4 == 0 and letter != " "])
