"""Tells a broken citation that once held from one that never did, and says what became of it."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from evalkit.evidence.anchors import Fit, fit, holds
from evalkit.evidence.choosing import anchor_of
from evalkit.evidence.citation import Checked, Citation, Fate, Standing
from evalkit.evidence.history import NoHistory
from evalkit.evidence.matching import match
from evalkit.evidence.past import Past, Trail
from evalkit.evidence.source import Source
from evalkit.evidence.targets import CitedFiles, Target
from evalkit.evidence.tree import Tree
from evalkit.syntax.code.languages import KEYWORDS
from evalkit.syntax.words import words_of

_LINES_COMPARED = 6
_LEAST_LIKENESS = 70
_PLACES_TRIED = 20
_MOST_HOMES = 2  # Text that is in more files is common, and has not moved there.

Homes = Callable[[Sequence[Citation]], Mapping[Citation, Sequence[str]]]


class Story(Struct, frozen=True):
    past: Standing
    note: str
    was: str = ""
    fate: Fate = ""

    def told_of(self, checked: Checked) -> Checked:
        note = self.note.encode(errors="backslashreplace").decode()
        message = f"{checked.message}; {note}" if note else checked.message
        return replace(checked, message=message, past=self.past, was=self.was, fate=self.fate)


def stories_of(
    tree: Tree, files: CitedFiles, broken: Sequence[Citation], find_homes: Homes
) -> dict[Citation, Story]:
    """`find_homes` gives the files that hold each anchor today."""
    # A pinned citation names its own commit, where it has just failed.
    stories = {c: Story("invented", "") for c in broken if c.commit}
    waiting = [c for c in broken if not c.commit]
    if not waiting:
        return stories
    with closing(Past(tree, files)) as past:
        if not past.exists:
            return stories | dict.fromkeys(waiting, Story("unknown", ""))
        lost: dict[Citation, tuple[Citation, str]] = {}
        for citation, trail in past.trails(waiting):
            found = _when_it_held(citation, trail, past)
            if isinstance(found, Story):
                stories[citation] = found
                continue
            commit, then = found
            anchored = citation if then.is_sealed else _with_anchor(citation, then)
            fate, news = _fate(anchored, then, past.today(then.name))
            stories[citation] = _stale(commit, fate, news)
            if fate == "removed" and anchored.anchor:
                lost[citation] = replace(anchored, lines=None), then.name
    homes = find_homes([anchored for anchored, _ in lost.values()])
    for citation, (anchored, name) in lost.items():
        was, holders = stories[citation].was, homes.get(anchored, ())
        others = [h for h in holders if h != name and not _held_in(h, was, anchored, files)]
        if others and len(holders) <= _MOST_HOMES:
            news = f"`{anchored.anchor}` has moved to {' or '.join(others)}"
            stories[citation] = _stale(was, "moved", news)
    return stories


def _held_in(name: str, commit: str, citation: Citation, files: CitedFiles) -> bool:
    source = files.open(Target("", commit, (name,)))
    return isinstance(source, Source) and holds(citation, source)


def _stale(commit: str, fate: Fate, news: str) -> Story:
    return Story("stale", f"stale: it held at {commit[:7]}, but {news}", commit, fate)


def _when_it_held(citation: Citation, trail: Trail, past: Past) -> tuple[str, Source] | Story:
    """The commit and the file as it was there, or else why there is none."""
    commit, lost = "", trail.lost
    for writing in trail.writings:
        if writing.path != citation.path:
            lost = ""
            break
        commit = writing.commit
        try:
            fits = {source: fit(citation, source) for source in past.sources(writing)}
        except NoHistory as cause:
            lost = str(cause)
            continue
        if max(fits.values(), default=Fit.ABSENT) != Fit.ABSENT:
            return commit, max(fits, key=fits.__getitem__)
    if lost:
        return Story("unknown", f"it may once have held, but {lost}")
    if commit:
        return Story("invented", f"it did not hold at {commit[:7]} either, where it was written")
    return Story("invented", "")


def _with_anchor(citation: Citation, then: Source) -> Citation:
    if citation.anchor or not citation.lines:
        return citation
    return replace(citation, form="anchor", anchor=anchor_of(then, citation.lines) or "")


def _fate(citation: Citation, then: Source, now: Source | None) -> tuple[Fate, str]:
    if now is None:
        return "removed", f"{then.name} was removed"
    if not citation.anchor:
        if citation.lines and max(citation.lines) > len(now.lines):
            return "removed", f"lines were removed from {now.name}"
        return "moved", f"its file is now {now.name}"
    if holds(citation, now):
        place = match(citation.anchor, now, citation.lines)[0].places
        line = f":{place[0][0]}" if place else ""
        return "moved", f"`{citation.anchor}` has moved, and is at {now.name}{line}"
    for word in words_of(citation.anchor):
        if word not in KEYWORDS and (new := _new_name(word, then, now)):
            renamed = re.sub(rf"\b{word}\b", new, citation.anchor)
            if holds(replace(citation, anchor=renamed), now):
                return "renamed", f"`{word}` was renamed to `{new}` in {now.name}"
    return "removed", f"`{citation.anchor}` was removed from {now.name}"


def _new_name(word: str, then: Source, now: Source) -> str | None:
    """A word that is new to the file, and stands where this one stood, before like code."""
    from rapidfuzz import fuzz

    def passage(source: Source, line: int, name: str) -> str:
        lines = source.lines[line - 1 : line - 1 + _LINES_COMPARED]
        return "\n".join(lines).partition("\n\n")[0].replace(name, "")

    scored = []
    for start, _ in then.hits(word)[:_PLACES_TRIED]:
        line = then.line_at(start)
        lead = then.text[then.text.rfind("\n", 0, start) + 1 : start].lstrip()
        for found in re.finditer(rf"(?m)^[ \t]*+{re.escape(lead[:200])}(\w+)", now.text):
            if not then.has_word(found[1]):
                theirs = passage(now, now.line_at(found.start(1)), found[1])
                scored.append((fuzz.ratio(passage(then, line, word), theirs), found[1]))
    score, name = max(scored, default=(0, ""))
    return name if score >= _LEAST_LIKENESS else None
