"""Tells from git's history whether a broken citation once held, and what became of it."""

import codecs
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache, cached_property, lru_cache

from msgspec import Struct
from msgspec.structs import replace

from evalkit.evidence.anchors import Fit, anchor_of, fit, holds, match
from evalkit.evidence.citation import Checked, Citation, Fate, Origin
from evalkit.evidence.documents import read_document
from evalkit.evidence.finder import Document
from evalkit.evidence.source import CitedFile
from evalkit.evidence.targets import CitedFiles, FileAtCommit, History, NoHistory
from evalkit.evidence.tree import FileTree, leaves_root
from evalkit.syntax.code.lexing import KEYWORDS
from evalkit.syntax.text_files import Lines
from evalkit.syntax.words import words_of
from evalkit.system import git
from evalkit.system.threads import map_unordered

SHALLOW = "this shallow clone lacks the commit that wrote it (run `git fetch --unshallow`)"
_MOST_EDITS = 50
_MOST_RANGES = 1000
# The user's settings are overruled: they may name a missing file, or a program to run.
_BLAME = ("blame", "--incremental", "-w", "-C", "--no-ignore-revs-file", "--no-textconv")
_ENTRY = re.compile(
    rb"^(?P<commit>[0-9a-f]{40,64}) \d+ (?P<line>\d+) (?P<size>\d+)\n(?:.*\n)*?"
    rb"(?:previous (?P<parent>\w+) (?P<before>.*)\n)?filename (?P<name>.*)\n",
    re.MULTILINE,
)

_MOST_RENAMES = 20
_MOST_OF_ONE_NAME = 200
_RENAMES = ("-M", "--diff-filter=R", "--name-status", "-z", "--relative")

_LINES_COMPARED = 6
_LEAST_LIKENESS = 70
_PLACES_TRIED = 20
_MOST_HOMES = 2  # Text that is in more files is common, and has not moved there.

Homes = Callable[[Sequence[Citation]], Mapping[Citation, Sequence[str]]]


class Version(Struct, frozen=True):
    """A document at a commit, or with no commit in the working tree."""

    commit: str
    name: str


class _Change(Struct, frozen=True):
    """A commit that changed a line. `order` is 0 for the document's newest change."""

    order: int
    made: Version
    before: Version | None


class Blame:
    """Finds the commits that wrote a citation, by `git blame` on its line."""

    def __init__(self, tree: FileTree, history: History) -> None:
        self._tree, self._history = tree, history
        self._changes: defaultdict[Version, dict[int, _Change]] = defaultdict(dict)
        self._failures: dict[Version, str] = {}
        self._gave_up = ""
        self._tracked = _modes_of_tracked_files(tree)
        self.has_history = self._tracked is not None
        self._text = lru_cache(64)(self._read)
        # To git, a carriage return ends no line.
        self._lines = lru_cache(64)(lambda version: Lines(self._text(version).replace("\r", " ")))
        self._dropped = lru_cache(64)(self._find_dropped)

    def prepare(self, citations: Iterable[Citation]) -> None:
        """Blames the citations' documents side by side, since each takes a process of its own."""
        by_doc: dict[str, list[Citation]] = {}
        for citation in citations:
            by_doc.setdefault(citation.doc, []).append(citation)
        wanted: dict[Version, set[int]] = {}
        for doc, own in by_doc.items():
            if (version := self._today(doc)).name in (self._tracked or ()):
                wanted.setdefault(version, set()).update(self._numbers(version, own))
        width = min(os.cpu_count() or 1, 8)
        list(map_unordered(lambda each: self._ask(*each), wanted.items(), width))

    def revisions(self, citation: Citation) -> Iterator[tuple[Version, Citation]]:
        """Yields each version of a citation, from the last commit to touch its line back to the one
        that added it.

        Rewrapping a paragraph touches the line, but says nothing about the code of that day. There
        are none if it is not committed. Raises NoHistory where git cannot tell.
        """
        version = self._today(citation.doc)
        if self._tracked is None or leaves_root(version.name):
            raise NoHistory("there is no git history to ask")
        if version.name not in self._tracked:
            if any(version.name.startswith(f"{name}/") for name in self._submodules):
                raise NoHistory("its document is in a submodule (run evalkit there)")
            return
        near: list[Citation] = []
        for _ in range(_MOST_EDITS):
            change = self._last_change(version, citation, near)
            if change.made.commit in self._history.boundary:
                raise NoHistory(SHALLOW)
            if change.made.commit:
                yield change.made, citation
            if not change.before:
                return
            dropped = self._dropped(change.before, change.made, citation.doc)
            same = dropped.get(_identity(citation))
            if not same:
                return
            version, near = change.before, [each for some in dropped.values() for each in some]
            citation = next((each for each in same if each.path == citation.path), same[0])
        raise NoHistory(f"its line has been edited over {_MOST_EDITS} times")

    def _today(self, doc: str) -> Version:
        """Returns a document's version in the working tree, with symbolic links followed."""
        real = os.path.realpath(self._tree.root / doc)
        return Version("", os.path.relpath(real, self._tree.root).replace(os.sep, "/"))

    def _numbers(self, version: Version, citations: Iterable[Citation]) -> set[int]:
        lines = self._lines(version)
        return {n for c in citations for at in (c.span, *c.first_at) for n in lines.spanned(*at)}

    def _last_change(self, version: Version, citation: Citation, near: list[Citation]) -> _Change:
        """Returns the newest change to a citation's lines.

        Those `near` it are blamed too, since they come next.
        """
        numbers, changes = self._numbers(version, [citation]), self._changes[version]
        if not numbers <= changes.keys() and version not in self._failures:
            self._ask(version, numbers | self._numbers(version, near))
        if not numbers <= changes.keys():
            raise NoHistory(self._failures.get(version, "git does not have its line"))
        return min((changes[number] for number in numbers), key=lambda change: change.order)

    def _ask(self, version: Version, numbers: set[int]) -> None:
        """Blames only these lines, since a long changelog takes seconds to blame whole."""
        ranges = [f"-L{n},{n}" for n in numbers] if len(numbers) <= _MOST_RANGES else []
        words = (*_BLAME, *ranges, *filter(None, [version.commit]), "--", version.name)
        try:
            if not self._gave_up:
                self._changes[version] |= self._parsed(git.run(self._tree.root, *words))
        except git.GitUnavailable as error:
            self._gave_up = str(error)
        except git.GitFailed as error:
            last_line = str(error).rpartition("\n")[2]
            self._failures[version] = f"`git blame` failed ({last_line})"
        if self._gave_up:
            self._failures[version] = self._gave_up

    def _parsed(self, printed: bytes) -> dict[int, _Change]:
        changes = {}
        for order, entry in enumerate(_ENTRY.finditer(printed)):
            made = self._version(entry["commit"], entry["name"])
            before = self._version(entry["parent"], entry["before"]) if entry["parent"] else None
            first = int(entry["line"])
            lines = range(first, first + int(entry["size"]))
            changes.update(dict.fromkeys(lines, _Change(order, made, before)))
        return changes

    def _version(self, commit: bytes, name: bytes) -> Version:
        """Reads a commit and a file's name as git prints them: from the top, and C-quoted."""
        if name.startswith(b'"'):
            name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
        from_root = posixpath.relpath(f"/{os.fsdecode(name)}", f"/{self._history.prefix}")
        return Version(commit.decode() if commit.strip(b"0") else "", from_root)

    def _find_dropped(
        self, before: Version, after: Version, doc: str
    ) -> dict[object, list[Citation]]:
        """Returns the citations on the lines that a commit replaced."""
        text, lines = self._text(before), self._lines(before)
        kept = {line.strip() for line in self._text(after).split("\n")}
        gone = {n for n, line in enumerate(text.split("\n"), 1) if line.strip() not in kept}
        dropped: dict[object, list[Citation]] = {}
        document = Document(doc, text if gone else "", self._tree)
        for found in (*document.citations, *document.bare_paths()):
            if not gone.isdisjoint(lines.spanned(*found.span)):
                dropped.setdefault(_identity(found), []).append(found)
        return dropped

    def _read(self, version: Version) -> str:
        if not version.commit:
            return read_document(self._tree.root / version.name, version.name)
        kind, content = self._history.read(version.commit, version.name)
        if kind == "unfetched":
            raise NoHistory("this partial clone lacks the document's past")
        return content.decode(errors="replace")

    @cached_property
    def _submodules(self) -> list[str]:
        return [name for name, mode in (self._tracked or {}).items() if mode == git.SUBMODULE]


def _modes_of_tracked_files(tree: FileTree) -> dict[str, str] | None:
    """Returns git's mode of each tracked file, or None outside a repository."""
    listed = git.ask(tree.root, "ls-files", "-z", "--stage")
    if listed is None:
        return None
    entries = listed.split("\0")[:-1] if git.ask(tree.root, "rev-parse", "HEAD") else []
    return {entry.partition("\t")[2]: entry[:6] for entry in entries}


def _identity(citation: Citation) -> object:
    """Returns the parts of a citation that stay when its path or line number is corrected."""
    cited = " ".join(citation.anchor.split()) or citation.lines
    return posixpath.basename(citation.path), cited, citation.commit


class CitationRevision(Struct, frozen=True):
    """A commit that wrote a citation's line, the path as written there, and what that meant."""

    commit: str
    path: str
    targets: tuple[FileAtCommit, ...]


class Revisions(Struct, frozen=True):
    """The commits that wrote a citation, newest first.

    `lost` says why earlier ones may be missing.
    """

    revisions: list[CitationRevision]
    lost: str = ""


class Past:
    """Finds the files that a citation named when it was written, and their names today."""

    def __init__(self, tree: FileTree, files: CitedFiles) -> None:
        self._tree, self._files, self._history = tree, files, History(tree.root)
        self._blame = Blame(tree, self._history)
        self.exists = self._blame.has_history
        # By content, since most commits leave a file as it was, and lexing it is the slow part.
        self._source = lru_cache(32)(CitedFile)
        self._renames_in = cache(self._ask_renames)
        self._next_name = cache(self._ask_next_name)

    def close(self) -> None:
        self._history.close()

    def histories(self, citations: Sequence[Citation]) -> list[tuple[Citation, Revisions]]:
        """Returns each citation with its revisions, grouped by the file that it cites."""
        self._blame.prepare(citations)
        histories = [(c, self._history_of(c)) for c in citations]
        return sorted(histories, key=lambda each: each[0].path.split("/")[::-1])

    def sources(self, revision: CitationRevision) -> Iterator[CitedFile]:
        """Yields the files that a revision's path could mean at its commit. Raises NoHistory."""
        for target in revision.targets[:_MOST_OF_ONE_NAME]:
            found = self._files.open(target)
            if isinstance(found, CitedFile):
                yield self._kept(found)
            elif found.status == "unverifiable":
                raise NoHistory(f"its file cannot be read at {revision.commit[:7]}")

    def today(self, name: str) -> CitedFile | None:
        """Returns a file as it is now, under any new name, or None if it was removed."""
        for _ in range(_MOST_RENAMES):
            if self._tree.kind(name) == "file":
                found = self._files.open(FileAtCommit("", "", (name,)))
                return self._kept(found) if isinstance(found, CitedFile) else None
            if not (name := self._next_name(name)):
                break
        return None

    def _kept(self, found: CitedFile) -> CitedFile:
        """Returns the same object for the same text, so that it is parsed once."""
        return self._source(found.name, found.text, is_sealed=found.is_sealed)

    def _history_of(self, citation: Citation) -> Revisions:
        revisions = []
        try:
            for version, then in self._blame.revisions(citation):
                pinned = replace(then, doc=version.name, commit=version.commit)
                targets = self._files.meant_by(pinned)
                revisions.append(CitationRevision(version.commit, then.path, targets))
        except NoHistory as cause:
            return Revisions(revisions, str(cause))
        return Revisions(revisions)

    def _ask_next_name(self, name: str) -> str:
        if name in self._staged:
            return self._staged[name]
        words = ("rev-list", "-1", "HEAD", "--", f":(literal){name}")
        commit = git.ask(self._tree.root, *words)
        return self._renames_in(f"{commit}^", commit).get(name, "") if commit else ""

    @cached_property
    def _staged(self) -> dict[str, str]:
        return self._ask_renames("--cached")

    def _ask_renames(self, *between: str) -> dict[str, str]:
        fields = (git.ask(self._tree.root, "diff", *_RENAMES, *between, "--") or "").split("\0")
        return dict(zip(fields[1::3], fields[2::3], strict=True))


class Diagnosis(Struct, frozen=True):
    """Whether a broken citation once held, at which commit, and what has become of its anchor."""

    past: Origin
    note: str
    was: str = ""
    fate: Fate = ""

    def added_to(self, checked: Checked) -> Checked:
        note = self.note.encode(errors="backslashreplace").decode()
        message = f"{checked.message}; {note}" if note else checked.message
        return replace(checked, message=message, past=self.past, was=self.was, fate=self.fate)


def diagnose(
    tree: FileTree, files: CitedFiles, broken: Sequence[Citation], find_homes: Homes
) -> dict[Citation, Diagnosis]:
    """Says of each broken citation whether it is stale or invented.

    `find_homes` gives the files that hold an anchor today.
    """
    # A pinned citation names its own commit, where it has just failed.
    diagnoses = {c: Diagnosis("invented", "") for c in broken if c.commit}
    waiting = [c for c in broken if not c.commit]
    if not waiting:
        return diagnoses
    with closing(Past(tree, files)) as past:
        if not past.exists:
            return diagnoses | dict.fromkeys(waiting, Diagnosis("unknown", ""))
        lost: dict[Citation, tuple[Citation, str]] = {}
        for citation, history in past.histories(waiting):
            found = _when_it_held(citation, history, past)
            if isinstance(found, Diagnosis):
                diagnoses[citation] = found
                continue
            commit, then = found
            anchored = citation if then.is_sealed else _with_anchor(citation, then)
            fate, news = _fate(anchored, then, past.today(then.name))
            diagnoses[citation] = _stale(commit, fate, news)
            if fate == "removed" and anchored.anchor:
                lost[citation] = replace(anchored, lines=None), then.name
    homes = find_homes([anchored for anchored, _ in lost.values()])
    for citation, (anchored, name) in lost.items():
        was, holders = diagnoses[citation].was, homes.get(anchored, ())
        others = [h for h in holders if h != name and not _held_in(h, was, anchored, files)]
        if others and len(holders) <= _MOST_HOMES:
            news = f"`{anchored.anchor}` has moved to {' or '.join(others)}"
            diagnoses[citation] = _stale(was, "moved", news)
    return diagnoses


def _held_in(name: str, commit: str, citation: Citation, files: CitedFiles) -> bool:
    source = files.open(FileAtCommit("", commit, (name,)))
    return isinstance(source, CitedFile) and holds(citation, source)


def _stale(commit: str, fate: Fate, news: str) -> Diagnosis:
    return Diagnosis("stale", f"stale: it held at {commit[:7]}, but {news}", commit, fate)


def _when_it_held(
    citation: Citation, history: Revisions, past: Past
) -> tuple[str, CitedFile] | Diagnosis:
    """Returns the commit at which a citation held, with the file, or else why there is none."""
    commit, lost = "", history.lost
    for revision in history.revisions:
        if revision.path != citation.path:
            lost = ""
            break
        commit = revision.commit
        try:
            fits = {source: fit(citation, source) for source in past.sources(revision)}
        except NoHistory as cause:
            lost = str(cause)
            continue
        if max(fits.values(), default=Fit.ABSENT) != Fit.ABSENT:
            return commit, max(fits, key=fits.__getitem__)
    if lost:
        return Diagnosis("unknown", f"it may once have held, but {lost}")
    if commit:
        note = f"it did not hold at {commit[:7]} either, where it was written"
        return Diagnosis("invented", note)
    return Diagnosis("invented", "")


def _with_anchor(citation: Citation, then: CitedFile) -> Citation:
    if citation.anchor or not citation.lines:
        return citation
    return replace(citation, form="anchor", anchor=anchor_of(then, citation.lines) or "")


def _fate(citation: Citation, then: CitedFile, now: CitedFile | None) -> tuple[Fate, str]:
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


def _new_name(word: str, then: CitedFile, now: CitedFile) -> str | None:
    """Returns what a word was renamed to: a new word in its place, before similar code."""
    from rapidfuzz import fuzz

    def passage(source: CitedFile, line: int, name: str) -> str:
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
