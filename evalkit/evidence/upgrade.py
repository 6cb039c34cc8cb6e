"""Gives each line-only citation the anchor that its lines had, for `evidence --upgrade`."""

import posixpath
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import cache
from html import escape

from msgspec import Struct

from evalkit.evidence.anchors import Fit, Range, anchor_of, fit, names_beside
from evalkit.evidence.citation import Citation, CitationVerdict, Left, Upgrade
from evalkit.evidence.documents import read_document
from evalkit.evidence.finder import find_citations
from evalkit.evidence.past import CitationRevision, Past, Revisions
from evalkit.evidence.source import CitedFile
from evalkit.evidence.targets import CitedFiles, NoHistory
from evalkit.evidence.tree import FileTree
from evalkit.holdout.seal import seal_of
from evalkit.suite.config import Project
from evalkit.syntax.nodes import Span
from evalkit.syntax.text_files import spliced
from evalkit.system.files import write_whole

_LINK_TEXT = re.compile(r"\[(?P<text>(?:[^][]|\[[^][]*+\])*+)\][([]")

CheckCitations = Callable[[Sequence[Citation]], Mapping[Citation, CitationVerdict]]
Replacement = tuple[Span, str]


class _NotUpgraded(Exception):
    """A citation is left as it is. The arguments are a code and a message."""


class _Anchor(Struct, frozen=True):
    """The anchor chosen for a citation, with its file and the cited lines where they are today."""

    text: str
    file: str
    lines: Range


def upgrade(
    project: Project,
    tree: FileTree,
    files: CitedFiles,
    citations: Sequence[Citation],
    judge: CheckCitations,
) -> Upgrade:
    """Rewrites the line-only citations.

    Each new one is read back from the new text, and kept only if `judge` verifies it.
    """
    waiting = [c for c in citations if c.form == "line" and not c.exempt]
    left: dict[Citation, _NotUpgraded] = {}
    anchors: dict[str, dict[Citation, list[_Anchor]]] = {}
    text_of = cache(lambda doc: read_document(project.root / doc, doc))
    with closing(Past(tree, files)) as past:
        for c, history in past.histories(waiting):
            try:
                found = _anchors(c, history, past, names_beside(c, text_of(c.doc)))
                if any(seal_of(project).spans_in(each.text) for each in found):
                    raise _NotUpgraded("holdout", "an anchor would show holdout text")
                anchors.setdefault(c.doc, {})[c] = found
            except _NotUpgraded as why:
                left[c] = why
    # A file with two names is rewritten once, since that moves the offsets found in it.
    docs = {(project.root / doc).resolve(): doc for doc in anchors}
    texts = {doc: text_of(doc) for doc in docs.values()}
    edits: dict[str, dict[Citation, list[Replacement]]] = {}
    written: dict[Citation, list[Citation]] = {}
    for doc, text in texts.items():
        edits[doc] = _edits_in(text, anchors[doc])
        written |= _read_back(doc, text, edits[doc], tree)
    verdicts = judge([new for news in written.values() for new in news])
    done = 0
    for path, doc in docs.items():
        kept = []
        for c, wanted in anchors[doc].items():
            news = written.get(c, [])
            if [new.anchor for new in news] != [anchor.text for anchor in wanted]:
                left[c] = _NotUpgraded("not_rewritable", "it cannot be rewritten where it stands")
            elif any(verdicts[new].file != wanted[0].file for new in news):
                right = f"{wanted[0].file} · {wanted[0].text}"
                left[c] = _NotUpgraded(
                    "other_path", f"its path no longer picks out its file: `{right}`"
                )
            elif bad := [new for new in news if verdicts[new].status != "verified"]:
                cause = f"it cited `{bad[0].anchor}`, but {verdicts[bad[0]].message}"
                left[c] = _NotUpgraded("gone", cause)
            else:
                kept += edits[doc][c]
                done += 1
        if kept:
            write_whole(path, spliced(texts[doc], sorted(kept)).encode())
    return Upgrade(done, [_left(c, left[c]) for c in waiting if c in left])


def _left(c: Citation, why: _NotUpgraded) -> Left:
    # A file's name need not be UTF-8, but JSON must be.
    doc, path, code, message = (
        text.encode(errors="backslashreplace").decode() for text in (c.doc, c.path, *why.args)
    )
    return Left(doc, c.line, path, c.lines, code, message)


def _anchors(c: Citation, history: Revisions, past: Past, named: set[str]) -> list[_Anchor]:
    if history.lost:
        raise _NotUpgraded("no_history", history.lost)
    if not history.revisions:
        raise _NotUpgraded("uncommitted", "it is not committed; commit it, and run this again")
    then = _file_meant(c, history.revisions[-1], past)
    if then.is_sealed:
        raise _NotUpgraded("holdout", "an anchor would show holdout text")
    if not (now := past.today(then.name)):
        raise _NotUpgraded("gone", f"{then.name} was removed")
    found: dict[str, _Anchor] = {}
    for lines in c.listed or filter(None, [c.lines]):
        if not (text := anchor_of(then, lines, named)):
            at = f"{then.name}:{lines[0]} at {history.revisions[-1].commit[:7]}"
            raise _NotUpgraded("nothing_distinct", f"{at} has no text that is only there")
        if not (hits := now.hits(text)):
            raise _NotUpgraded("gone", f"it cited `{text}`, which is no longer in {now.name}")
        was_at = then.line_at(then.hits(text)[0][0])
        shift = min((now.line_at(start) - was_at for start, _ in hits), key=abs)
        first, last = (max(1, min(line + shift, len(now.lines))) for line in lines)
        found.setdefault(text, _Anchor(text, now.name, (first, last)))
    return list(found.values())


def _file_meant(c: Citation, revision: CitationRevision, past: Past) -> CitedFile:
    commit = revision.commit[:7]
    try:
        sources = list(past.sources(revision))
    except NoHistory as cause:
        raise _NotUpgraded("no_history", str(cause)) from None
    fitting = [each for each in sources if fit(c, each) != Fit.ABSENT]
    if not fitting:
        lack = "did not have these lines" if sources else "did not exist"
        raise _NotUpgraded("never_held", f"{c.path} {lack} at {commit}, where it was written")
    if len(fitting) > 1:
        names = " or ".join(each.name for each in fitting[:3])
        raise _NotUpgraded("ambiguous", f"at {commit} it could mean {names}")
    return fitting[0]


def _edits_in(
    text: str, anchors: Mapping[Citation, list[_Anchor]]
) -> dict[Citation, list[Replacement]]:
    """Returns each citation's replacements, less those that overlap another's."""
    edits = {c: _edits(text, c, found) for c, found in anchors.items()}
    uses = Counter(at for each in edits.values() for span, _ in each for at in range(*span))
    return {
        c: each
        for c, each in edits.items()
        if each and all(uses[at] == 1 for span, _ in each for at in range(*span))
    }


def _edits(text: str, c: Citation, anchors: list[_Anchor]) -> list[Replacement]:
    start, end = c.span
    if "\n" in text[start:end] or "\r" in text[start:end]:
        return []  # The next line's markers, such as a quote's, are not the citation's.
    if c.wrapping == "html":
        # A backtick means nothing inside a block of HTML.
        cited = (escape(f"{c.path} · {anchor.text}", quote=False) for anchor in anchors)
        return [(c.span, ", ".join(f"<code>{each}</code>" for each in cited))]
    if not c.is_link:
        return [(c.span, ", ".join(f"`{c.path} · {anchor.text}`" for anchor in anchors))]
    link = _LINK_TEXT.match(text, start, end)
    if not link or len(anchors) > 1:
        return []
    name = re.escape(posixpath.basename(c.path))
    bare = re.fullmatch(rf"`?((?:[^\s`]*/)?{name})`?(?:[:# ]L?\d[-–\dL:]*)?`?", link["text"])
    new = f"`{bare[1] if bare else posixpath.basename(c.path)} · {anchors[0].text}`"
    edits = [(link.span("text"), new) if bare else ((link.end("text"),) * 2, f" ({new})")]
    # The destination keeps its lines, so that a click lands on them.
    for places, line in zip((c.first_at, c.last_at), anchors[0].lines, strict=True):
        edits += [(at, str(line)) for at in places if not (bare and start <= at[0] < link.end())]
    return edits


def _read_back(
    doc: str, text: str, edits: Mapping[Citation, list[Replacement]], tree: FileTree
) -> dict[Citation, list[Citation]]:
    """Returns the citations that stand in each one's place once the replacements are made."""
    changes = sorted(edit for each in edits.values() for edit in each)
    ends, growth = [0], [0]
    for (start, end), new in changes:
        ends.append(end)
        growth.append(growth[-1] + len(new) - (end - start))
    news = find_citations(doc, spliced(text, changes), tree)
    starts = [new.span[0] for new in news]

    def index(offset: int) -> int:
        return bisect_left(starts, offset + growth[bisect_right(ends, offset) - 1])

    return {c: news[index(c.span[0]) : index(c.span[1])] for c in edits}
