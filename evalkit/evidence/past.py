"""The files that a citation named when it was written, and their names today."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache

from msgspec import Struct
from msgspec.structs import replace

from evalkit.evidence.blame import Blame
from evalkit.evidence.citation import Citation
from evalkit.evidence.history import History, NoHistory
from evalkit.evidence.source import Source
from evalkit.evidence.targets import CitedFiles, Target
from evalkit.evidence.tree import Tree
from evalkit.system import git

_MOST_RENAMES = 20
_MOST_NAMESAKES = 200
_RENAMES = ("-M", "--diff-filter=R", "--name-status", "-z", "--relative")


class Writing(Struct, frozen=True):
    """A commit that wrote a citation's line, the path as written there, and what that meant."""

    commit: str
    path: str
    targets: tuple[Target, ...]


class Trail(Struct, frozen=True):
    """The newest writing first. `lost` says why earlier ones may be missing."""

    writings: list[Writing]
    lost: str = ""


class Past:
    def __init__(self, tree: Tree, files: CitedFiles) -> None:
        self._tree, self._files, self._history = tree, files, History(tree.root)
        self._blame = Blame(tree, self._history)
        self.exists = self._blame.has_history
        # By content, since most commits leave a file as it was, and lexing it is the slow part.
        self._source = lru_cache(32)(Source)
        self._renames_in = cache(self._ask_renames)
        self._next_name = cache(self._ask_next_name)

    def close(self) -> None:
        self._history.close()

    def trails(self, citations: Sequence[Citation]) -> list[tuple[Citation, Trail]]:
        """Found document by document, and given file by file, so that each is read once."""
        self._blame.prepare(citations)
        trails = [(c, self._trail(c)) for c in citations]
        return sorted(trails, key=lambda each: each[0].path.split("/")[::-1])

    def sources(self, writing: Writing) -> Iterator[Source]:
        """Several, if its path was the end of several files' paths. Raises NoHistory."""
        for target in writing.targets[:_MOST_NAMESAKES]:
            found = self._files.open(target)
            if isinstance(found, Source):
                yield self._kept(found)
            elif found.status == "unverifiable":
                raise NoHistory(f"its file cannot be read at {writing.commit[:7]}")

    def today(self, name: str) -> Source | None:
        """The file, followed through git's renames. None if it was removed."""
        for _ in range(_MOST_RENAMES):
            if self._tree.kind(name) == "file":
                found = self._files.open(Target("", "", (name,)))
                return self._kept(found) if isinstance(found, Source) else None
            if not (name := self._next_name(name)):
                break
        return None

    def _kept(self, found: Source) -> Source:
        """One object for one text, so that it is parsed once."""
        return self._source(found.name, found.text, is_sealed=found.is_sealed)

    def _trail(self, citation: Citation) -> Trail:
        writings = []
        try:
            for version, then in self._blame.writings(citation):
                pinned = replace(then, doc=version.name, commit=version.commit)
                writings.append(Writing(version.commit, then.path, self._files.meant_by(pinned)))
        except NoHistory as cause:
            return Trail(writings, str(cause))
        return Trail(writings)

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
