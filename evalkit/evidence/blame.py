"""Finds the commits that wrote a citation, by `git blame` on its line."""

import codecs
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from msgspec import Struct

from evalkit.evidence.citation import Citation
from evalkit.evidence.documents import read_document
from evalkit.evidence.finding import find_citations
from evalkit.evidence.history import History, NoHistory
from evalkit.evidence.tree import Tree, leaves_root
from evalkit.syntax.offsets import Lines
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


class Version(Struct, frozen=True):
    """A document at a commit, or with no commit in the working tree."""

    commit: str
    name: str


class _Change(Struct, frozen=True):
    """`order` is 0 for the document's newest change."""

    order: int
    made: Version
    before: Version | None


class Blame:
    def __init__(self, tree: Tree, history: History) -> None:
        self._tree, self._history = tree, history
        self._changes: defaultdict[Version, dict[int, _Change]] = defaultdict(dict)
        self._failures: dict[Version, str] = {}
        self._gave_up = ""
        self._tracked = _modes_of_tracked_files(tree)
        self._text = lru_cache(64)(self._read)
        # To git, a carriage return ends no line.
        self._lines = lru_cache(64)(lambda version: Lines(self._text(version).replace("\r", " ")))
        self._dropped = lru_cache(64)(self._find_dropped)

    @property
    def has_history(self) -> bool:
        return self._tracked is not None

    def prepare(self, citations: Iterable[Citation]) -> None:
        """Each document takes a process of its own, so they are blamed side by side."""
        by_doc: dict[str, list[Citation]] = {}
        for citation in citations:
            by_doc.setdefault(citation.doc, []).append(citation)
        wanted: dict[Version, set[int]] = {}
        for doc, own in by_doc.items():
            if (version := self._today(doc)).name in (self._tracked or ()):
                wanted.setdefault(version, set()).update(self._numbers(version, own))
        width = min(os.cpu_count() or 1, 8)
        list(map_unordered(lambda each: self._ask(*each), wanted.items(), width))

    def writings(self, citation: Citation) -> Iterator[tuple[Version, Citation]]:
        """From the last commit to touch its line, back to the one that brought the citation in.

        Rewrapping a paragraph touches the line, but says nothing about the code of that day.
        There are none if it is not committed. Raises NoHistory where the trail is lost.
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
        """Git's history of a symbolic link is not that of the text."""
        real = os.path.realpath(self._tree.root / doc)
        return Version("", os.path.relpath(real, self._tree.root).replace(os.sep, "/"))

    def _numbers(self, version: Version, citations: Iterable[Citation]) -> set[int]:
        lines = self._lines(version)
        return {n for c in citations for at in (c.span, *c.first_at) for n in lines.spanned(*at)}

    def _last_change(self, version: Version, citation: Citation, near: list[Citation]) -> _Change:
        """The citations `near` it are likely to be asked about next."""
        numbers, changes = self._numbers(version, [citation]), self._changes[version]
        if not numbers <= changes.keys() and version not in self._failures:
            self._ask(version, numbers | self._numbers(version, near))
        if not numbers <= changes.keys():
            raise NoHistory(self._failures.get(version, "git does not have its line"))
        return min((changes[number] for number in numbers), key=lambda change: change.order)

    def _ask(self, version: Version, numbers: set[int]) -> None:
        """Only these lines, since a long changelog takes seconds to blame whole."""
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
        """Git names a file from the repository's top, and quotes an unusual name as C does."""
        if name.startswith(b'"'):
            name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
        from_root = posixpath.relpath(f"/{os.fsdecode(name)}", f"/{self._history.prefix}")
        return Version(commit.decode() if commit.strip(b"0") else "", from_root)

    def _find_dropped(
        self, before: Version, after: Version, doc: str
    ) -> dict[object, list[Citation]]:
        """The citations on the lines that a commit replaced."""
        text, lines = self._text(before), self._lines(before)
        kept = {line.strip() for line in self._text(after).split("\n")}
        gone = {n for n, line in enumerate(text.split("\n"), 1) if line.strip() not in kept}
        dropped: dict[object, list[Citation]] = {}
        for found in find_citations(doc, text, self._tree) if gone else ():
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


def _modes_of_tracked_files(tree: Tree) -> dict[str, str] | None:
    """None outside a repository."""
    listed = git.ask(tree.root, "ls-files", "-z", "--stage")
    if listed is None:
        return None
    entries = listed.split("\0")[:-1] if git.ask(tree.root, "rev-parse", "HEAD") else []
    return {entry.partition("\t")[2]: entry[:6] for entry in entries}


def _identity(citation: Citation) -> object:
    """What stays when a line is reworded, a path corrected or an anchor's line number fixed."""
    cited = " ".join(citation.anchor.split()) or citation.lines
    return posixpath.basename(citation.path), cited, citation.commit
