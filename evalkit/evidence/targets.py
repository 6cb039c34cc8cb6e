"""Finds the file that each citation means, in the working tree or at a commit, and checks the
citation there.

A citation with a commit is checked wholly at that commit, its path included.
"""

import os
import posixpath
from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from evalkit.core.wording import listed, nearest, show
from evalkit.evidence.anchors import Fit, check_anchor, fit, holds
from evalkit.evidence.citation import Citation, CitationVerdict
from evalkit.evidence.finder import find_citations
from evalkit.evidence.source import MAX_BYTES, CitedFile, NotText, decode
from evalkit.evidence.tree import Endings, FileTree, folder_set_apart, leaves_root, readings
from evalkit.holdout.seal import is_sealed
from evalkit.suite.config import Project
from evalkit.syntax.code.lexing import MARKDOWN_SUFFIXES
from evalkit.system import git

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_OUTSIDE = "leads out of the project, so it is not read; pin it to a repository in [evidence] repos"

_MOST_CANDIDATES = 200
_CANDIDATES_NAMED = 5


class NoHistory(Exception):
    """Git could not be asked."""


class History:
    """Reads files as they were at a commit, through one git process for a whole repository."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.is_bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
        self._reader: git.ObjectReader | None = None
        self._commits: dict[str, bool] = {}

    def has_commit(self, commit: str) -> bool:
        if commit not in self._commits:
            self._commits[commit] = self._ask(f"{commit}^{{commit}}")[0] == "commit"
        return self._commits[commit]

    def read(self, commit: str, name: str) -> tuple[str, bytes]:
        """Returns a path's kind at a commit, such as "blob" or "missing", and its content."""
        if "\n" in name or "\0" in name:
            return "missing", b""
        kind, content = self._ask(self._object(commit, name))
        return "unfetched" if kind == "missing" and self._lists(commit, name) else kind, content

    def _object(self, commit: str, name: str) -> str:
        return f"{commit}:{'' if self.is_bare else './'}{name}"

    def _lists(self, commit: str, name: str) -> bool:
        """Says whether a commit lists a name, even if its content was never fetched."""
        folder, _, file_name = name.rpartition("/")
        kind, entries = self._ask(self._object(commit, folder))
        return kind == "tree" and b" %b\0" % os.fsencode(file_name) in entries

    @cached_property
    def boundary(self) -> frozenset[str]:
        """Returns the commits of a shallow clone whose parents it lacks."""
        file = git.ask(self.folder, "rev-parse", "--git-path", "shallow")
        try:
            return frozenset((self.folder / file).read_text().split() if file else ())
        except OSError:
            return frozenset()

    @cached_property
    def prefix(self) -> str:
        """Returns the folder's path from the repository's top."""
        return git.ask(self.folder, "rev-parse", "--show-prefix") or ""

    def close(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def _ask(self, name: str) -> tuple[str, bytes]:
        try:
            self._reader = self._reader or git.ObjectReader(self.folder)
        except git.GitUnavailable:
            cause = "cannot be read: git is not installed" if self.folder.is_dir() else "is missing"
            raise NoHistory(cause) from None
        if found := self._reader.read(name, MAX_BYTES + 1):
            return found
        # Some versions of git exit when asked for what a partial clone has not fetched.
        self.close()
        if not self._is_repository:
            raise NoHistory("is not a git repository that can be read")
        return "unfetched", b""

    @cached_property
    def _is_repository(self) -> bool:
        try:
            return bool(git.run(self.folder, "rev-parse", "--git-dir"))
        except git.UnsafeRepository as refusal:
            raise NoHistory(f"cannot be read ({refusal})") from None
        except (git.GitUnavailable, git.GitFailed):
            return False


class FileAtCommit(Struct, frozen=True):
    """A cited file: its repository, its commit, and the names that its path may stand for.

    `link_from` is the folder that a link starts from, which the advice for a wrong one needs.
    """

    repo: str
    commit: str
    names: tuple[str, ...]
    link_from: str | None = None

    @classmethod
    def of(cls, citation: Citation, tree: FileTree) -> "FileAtCommit":
        doc = "" if citation.repo else citation.doc
        read = readings if citation.repo else tree.readings
        names = read(citation.path, doc, is_link=citation.is_link)
        link_from = posixpath.dirname(doc) if citation.is_link else None
        return cls(citation.repo, citation.commit, tuple(names), link_from)


class CitedFiles:
    """Opens files in the project's tree, and in the repositories that pinned citations name."""

    def __init__(self, project: Project, tree: FileTree, documents: Collection[str]) -> None:
        self._project, self._documents = project, documents
        repos = project.config.evidence.repos
        self._trees = {"": tree}
        self._trees |= {
            name: FileTree((tree.root / path).resolve()) for name, path in repos.items()
        }
        self._histories = {name: History(each.root) for name, each in self._trees.items()}
        self._by_endings = project.config.evidence.paths == "endings"
        self._listing = lru_cache(4)(self._list)
        self._meant = cache(self._find_meant)

    def close(self) -> None:
        for history in self._histories.values():
            history.close()

    def meant_by(self, citation: Citation) -> tuple[FileAtCommit, ...]:
        """Returns the files that a citation may mean.

        If there is none, returns a target that says why when opened.
        """
        target = FileAtCommit.of(citation, self._trees[""])
        if citation.repo not in self._trees:
            return (target,)
        # A link that cannot be followed is broken, whatever a reader could guess.
        ending = citation.path if self._by_endings and not citation.is_link else ""
        folder = "" if citation.repo else posixpath.dirname(citation.doc)
        return self._meant(target, ending, f"{folder}/")

    def _find_meant(
        self, target: FileAtCommit, ending: str, folder: str
    ) -> tuple[FileAtCommit, ...]:
        tree = self._trees[target.repo]
        if not target.commit:
            kinds = [tree.kind(name) for name in target.names]
            if "file" in kinds:
                return (FileAtCommit(target.repo, "", (target.names[kinds.index("file")],)),)
            if kinds[0] != "missing" or "closed" in kinds:
                return (target,)
        if not ending or self._is_at_commit(target):
            return (target,)
        endings, submodules = self._names(target)
        if _submodule_of(target.names, submodules):
            return (target,)
        names = endings.meant_by(ending, folder) or _in_submodules(ending, submodules)
        meant = tuple(FileAtCommit(target.repo, target.commit, (name,)) for name in names)
        return meant or (target,)

    def _is_at_commit(self, target: FileAtCommit) -> bool:
        """Says whether the path exists at its commit exactly as written."""
        history, commit = self._histories[target.repo], target.commit
        names = [name for name in target.names if commit and not leaves_root(name)]
        try:
            return any(history.read(commit, name)[0] != "missing" for name in names)
        except NoHistory:
            return True

    def _names(self, target: FileAtCommit) -> tuple[Endings, list[str]]:
        """Returns the files at a target's commit, and the submodules beside them."""
        if target.commit:
            return self._listing(target.repo, target.commit)
        tree = self._trees[target.repo]
        return tree.endings, tree.absent_submodules

    def _list(self, repo: str, commit: str) -> tuple[Endings, list[str]]:
        printed = git.ask(self._trees[repo].root, "ls-tree", "-r", "-z", commit) or ""
        entries = [entry.partition("\t") for entry in printed.split("\0")[:-1]]
        submodules = [name for mode, _, name in entries if mode.startswith(git.SUBMODULE)]
        files = (name for mode, _, name in entries if not mode.startswith(git.SUBMODULE))
        return Endings(files), submodules

    def open(self, target: FileAtCommit) -> CitedFile | CitationVerdict:
        """Returns the file or, if it cannot be read, the verdict on every citation of it."""
        if target.repo not in self._trees:
            guess = nearest(target.repo, filter(None, self._trees))
            advice = f'add {target.repo} = "<folder>" to repos under [evidence]'
            advice += f", or write {show(guess)}" if guess else ""
            return CitationVerdict(
                "unknown_repo", f"{show(target.repo)} is not configured; {advice}"
            )
        try:
            return self._at_commit(target) if target.commit else self._in_tree(target)
        except NoHistory as error:
            folder = self._trees[target.repo].root
            return CitationVerdict(
                "no_history", f"{folder} {error}, so the commit cannot be looked up"
            )

    def today(self, target: FileAtCommit, name: str) -> CitedFile | CitationVerdict:
        is_bare = self._histories[target.repo].is_bare
        return self.open(FileAtCommit(target.repo, "HEAD" if is_bare else "", (name,)))

    def _in_tree(self, target: FileAtCommit) -> CitedFile | CitationVerdict:
        tree = self._trees[target.repo]
        kinds = {tree.kind(name): name for name in reversed(target.names)}
        if name := kinds.get("file"):
            try:
                with open(f"{tree.root}/{name}", "rb") as stream:
                    size = min(os.fstat(stream.fileno()).st_size, MAX_BYTES)
                    return self._source(name, stream.read(size + 1))
            except OSError as error:
                return _unreadable(name, error.strerror)
        if name := kinds.get("closed"):
            return _unreadable(name, "a folder above it may not be listed")
        if name := kinds.get("folder"):
            return CitationVerdict("not_a_file", f"{name} is a folder; cite a file in it")
        if name := kinds.get("odd"):
            return CitationVerdict("not_a_file", f"{name} is not a regular file, nor a link to one")
        # From the root `../x` leads out, while beside the document it may be merely missing.
        name = kinds.get("outside", "")
        if name and ("missing" not in kinds or not leaves_root(name)):
            return CitationVerdict("outside_project", f"{name} {_OUTSIDE}")
        if submodule := _submodule_of(target.names, tree.absent_submodules):
            cause = f"the submodule {submodule} is not checked out"
            return CitationVerdict("in_submodule", f"{cause}; run `git submodule update --init`")
        name = kinds["missing"]
        return CitationVerdict(
            "no_file", f"{name} does not exist; {_advice(name, tree, target.link_from)}"
        )

    def _at_commit(self, target: FileAtCommit) -> CitedFile | CitationVerdict:
        history, commit = self._histories[target.repo], target.commit
        names = [name for name in target.names if not leaves_root(name)]
        if not names:
            return CitationVerdict("outside_project", f"{target.names[0]} {_OUTSIDE}")
        if not history.has_commit(commit):
            advice = "fetch it, or correct the hash"
            if history.boundary:
                advice = "this is a shallow clone, so run `git fetch --unshallow`"
            where = target.repo or "this repository"
            return CitationVerdict("unknown_commit", f"commit {commit} is not in {where}; {advice}")
        for name in names:
            kind, content = history.read(commit, name)
            if kind == "blob":
                return self._source(name, content)
            if kind == "symlink":
                return CitationVerdict("outside_project", f"{name} {_OUTSIDE}")
            if kind == "unfetched":
                advice = "if this is a partial clone, clone it again with no --filter"
                return CitationVerdict(
                    "not_fetched", f"{name} at {commit} was not fetched; {advice}"
                )
        if submodule := _submodule_of(names, self._names(target)[1]):
            advice = "name it in [evidence] repos, and pin one of its own commits"
            return CitationVerdict(
                "in_submodule", f"{submodule} is a submodule at {commit}; {advice}"
            )
        advice = "correct the path, or pin a commit that has it"
        return CitationVerdict(
            "no_file", f"there is no file {names[0]} at commit {commit}; {advice}"
        )

    def _source(self, name: str, content: bytes) -> CitedFile | CitationVerdict:
        if content.startswith(_LFS_POINTER):
            return CitationVerdict(
                "lfs_pointer", f"{name} is only a Git LFS pointer; run `git lfs pull`"
            )
        try:
            text = decode(content)
        except NotText as error:
            return CitationVerdict("unreadable", f"{name} {error}")
        is_document = name in self._documents or name.lower().endswith(MARKDOWN_SUFFIXES)
        return CitedFile(
            name,
            _without_citations(name, text, self._trees[""]) if is_document else text,
            is_sealed=is_sealed(self._project, self._project.root / name),
        )


def _without_citations(name: str, text: str, tree: FileTree) -> str:
    """Removes a document's citations from its text, so that none can verify another."""
    parts, done = [], 0
    for start, end in sorted(citation.span for citation in find_citations(name, text, tree)):
        if end > done:
            start = max(start, done)
            parts += [text[done:start], "…", "\n" * text.count("\n", start, end)]
            done = end
    return "".join([*parts, text[done:]])


def _submodule_of(names: Iterable[str], submodules: Sequence[str]) -> str:
    return next((each for name in names for each in submodules if name.startswith(f"{each}/")), "")


def _in_submodules(path: str, submodules: Sequence[str]) -> list[str]:
    """Returns the path from the root, if it starts with the last name of a submodule's folder."""
    start, _, rest = path.partition("/")
    return [f"{each}/{rest}" for each in submodules if rest and each.endswith(f"/{start}")][:1]


def _unreadable(name: str, cause: str | None) -> CitationVerdict:
    return CitationVerdict("unreadable", f"{name} cannot be read: {cause}; check its permissions")


def _advice(name: str, tree: FileTree, link_from: str | None) -> str:
    def written(file: str) -> str:
        return posixpath.relpath(f"/{file}", f"/{link_from or ''}")

    if same := tree.named(posixpath.basename(name)):
        if exact := [other for other in same if other.casefold() == name.casefold()]:
            return f"letter case matters, so write {written(exact[0])}"
        if link_from is not None:
            return f"give its path from the document's folder: {listed(map(written, same), 5)}"
        if own := [other for other in same if not folder_set_apart(other, name, "")]:
            if tree.endings.ending_in(name):
                return f"give its path from the root: {listed(own, 5)}"
            return f"other files have that name: {listed(own, 5)}"
        return f"a template, fixture or copy counts only if its folder is named: {listed(same, 5)}"
    guess = tree.endings.misspelt_as(name)
    return f"the nearest file is {written(guess)}" if guess else "correct the path"


def check_citations(
    files: CitedFiles, citations: Iterable[Citation]
) -> dict[Citation, CitationVerdict]:
    groups, verdicts = settle(files, citations)
    for target, group in groups.items():
        verdicts |= _check_group(files, target, group)
    return verdicts


def settle(
    files: CitedFiles, citations: Iterable[Citation]
) -> tuple[dict[FileAtCommit, list[Citation]], dict[Citation, CitationVerdict]]:
    """Groups citations by their file, and gives verdicts on those that mean no single file."""
    choices: dict[tuple[FileAtCommit, ...], list[Citation]] = {}
    # A commit's files are listed once, and only a few such lists are kept.
    for citation in sorted(citations, key=lambda each: (each.repo, each.commit)):
        choices.setdefault(files.meant_by(citation), []).append(citation)
    groups: dict[FileAtCommit, list[Citation]] = {}
    verdicts = {}
    for targets, group in choices.items():
        for citation, chosen in zip(group, _choose(files, targets, group), strict=True):
            if isinstance(chosen, CitationVerdict):
                verdicts[citation] = chosen
            else:
                groups.setdefault(chosen, []).append(citation)
    return groups, verdicts


def _choose(
    files: CitedFiles, targets: Sequence[FileAtCommit], group: list[Citation]
) -> list[FileAtCommit | CitationVerdict]:
    if len(targets) == 1:
        return [targets[0]] * len(group)
    if len(targets) > _MOST_CANDIDATES:
        return [_ambiguous(citation, targets) for citation in group]
    fits = [
        [fit(c, source) if isinstance(source, CitedFile) else Fit.DOUBTFUL for c in group]
        for source in map(files.open, targets)
    ]
    return [
        _fittest(citation, dict(zip(targets, column, strict=True)))
        for citation, column in zip(group, zip(*fits, strict=True), strict=True)
    ]


def _fittest(citation: Citation, fits: dict[FileAtCommit, Fit]) -> FileAtCommit | CitationVerdict:
    best = max(fits.values())
    targets = [target for target, each in fits.items() if each == best]
    if best == Fit.ABSENT:
        code, lacked = "not_found", show(citation.anchor)
        if not citation.anchor and citation.lines:
            code, lacked = "no_such_line", f"line {max(citation.lines)}"
        return CitationVerdict(
            code, f"no file that ends in {citation.path} has {lacked}: {_names(fits)}"
        )
    if len(targets) == 1 and citation.anchor:
        return targets[0]
    # That the others are too short today does not show which file a line was taken from.
    return _ambiguous(citation, targets if targets[1:] else sorted(fits, key=lambda t: -fits[t]))


def _ambiguous(citation: Citation, targets: Sequence[FileAtCommit]) -> CitationVerdict:
    advice = "write more of the path" + ("" if citation.anchor else ", and give an anchor")
    return CitationVerdict(
        "ambiguous_path", f"{citation.path} may be any of {_names(targets)}; {advice}"
    )


def _names(targets: Iterable[FileAtCommit]) -> str:
    return listed((target.names[0] for target in targets), _CANDIDATES_NAMED)


def _check_group(
    files: CitedFiles, target: FileAtCommit, group: list[Citation]
) -> dict[Citation, CitationVerdict]:
    source = files.open(target)
    if isinstance(source, CitationVerdict):
        return dict.fromkeys(group, source)
    verdicts = {c: replace(check_anchor(c, source), file=source.name) for c in group}
    today = files.today(target, source.name) if target.commit else source
    if isinstance(today, CitedFile) and today.text == source.text:
        return verdicts
    for citation, verdict in verdicts.items():
        if verdict.status in ("verified", "drifted") and _has_gone(citation, today):
            note = (
                f"{verdict.message}, at {target.commit} (the anchor has since gone from the file)"
            )
            code = "since_gone" if verdict.status == "verified" else verdict.code
            verdicts[citation] = replace(verdict, code=code, message=note)
    return verdicts


def _has_gone(citation: Citation, today: CitedFile | CitationVerdict) -> bool:
    if isinstance(today, CitationVerdict):
        return today.status == "broken"
    # A short anchor may have become common, or left its lines, and still be there.
    return not holds(replace(citation, lines=(1, len(today.lines))), today)
