"""From a citation's path to the text of its file: in the working tree, or at a commit."""

import os
import posixpath
from collections.abc import Collection, Iterable, Sequence
from functools import cache, lru_cache

from msgspec import Struct

from evalkit.core.wording import listed, nearest, show
from evalkit.evidence.citation import Citation, Verdict
from evalkit.evidence.endings import Endings, folder_set_apart
from evalkit.evidence.finding import find_citations
from evalkit.evidence.history import History, NoHistory
from evalkit.evidence.source import MAX_BYTES, Source, Unreadable, decode
from evalkit.evidence.tree import Tree, leaves_root, readings
from evalkit.holdout.seal import is_sealed
from evalkit.suite.config import Project
from evalkit.syntax.code.languages import MARKDOWN_SUFFIXES
from evalkit.system import git

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_OUTSIDE = "leads out of the project, so it is not read; pin it to a repository in [evidence] repos"


class Target(Struct, frozen=True):
    """What citations have in common when they cite the same file.

    `link_from` is the folder that a link starts from, which the advice for a wrong one needs.
    """

    repo: str
    commit: str
    names: tuple[str, ...]
    link_from: str | None = None

    @classmethod
    def of(cls, citation: Citation, tree: Tree) -> "Target":
        doc = "" if citation.repo else citation.doc
        read = readings if citation.repo else tree.readings
        names = read(citation.path, doc, is_link=citation.is_link)
        link_from = posixpath.dirname(doc) if citation.is_link else None
        return cls(citation.repo, citation.commit, tuple(names), link_from)


class CitedFiles:
    """The project's tree, and the repositories that pinned citations name."""

    def __init__(self, project: Project, tree: Tree, documents: Collection[str]) -> None:
        self._project, self._documents = project, documents
        repos = project.config.evidence.repos
        self._trees = {"": tree}
        self._trees |= {name: Tree((tree.root / path).resolve()) for name, path in repos.items()}
        self._histories = {name: History(each.root) for name, each in self._trees.items()}
        self._by_endings = project.config.evidence.paths == "endings"
        self._listing = lru_cache(4)(self._list)
        self._meant = cache(self._find_meant)

    def close(self) -> None:
        for history in self._histories.values():
            history.close()

    def meant_by(self, citation: Citation) -> tuple[Target, ...]:
        """The files that it may mean. If there is none, a target that says why when opened."""
        target = Target.of(citation, self._trees[""])
        if citation.repo not in self._trees:
            return (target,)
        # A link that cannot be followed is broken, whatever a reader could guess.
        ending = citation.path if self._by_endings and not citation.is_link else ""
        folder = "" if citation.repo else posixpath.dirname(citation.doc)
        return self._meant(target, ending, f"{folder}/")

    def _find_meant(self, target: Target, ending: str, folder: str) -> tuple[Target, ...]:
        tree = self._trees[target.repo]
        if not target.commit:
            kinds = [tree.kind(name) for name in target.names]
            if "file" in kinds:
                return (Target(target.repo, "", (target.names[kinds.index("file")],)),)
            if kinds[0] != "missing" or "closed" in kinds:
                return (target,)
        if not ending or self._is_at_commit(target):
            return (target,)
        endings, submodules = self._names(target)
        if _submodule_of(target.names, submodules):
            return (target,)
        names = endings.meant_by(ending, folder) or _in_submodules(ending, submodules)
        return tuple(Target(target.repo, target.commit, (name,)) for name in names) or (target,)

    def _is_at_commit(self, target: Target) -> bool:
        """Or else cannot be looked for. This spares most citations the list of a commit's files."""
        history, commit = self._histories[target.repo], target.commit
        names = [name for name in target.names if commit and not leaves_root(name)]
        try:
            return any(history.read(commit, name)[0] != "missing" for name in names)
        except NoHistory:
            return True

    def _names(self, target: Target) -> tuple[Endings, list[str]]:
        """The files, and the submodules whose files are not among them."""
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

    def open(self, target: Target) -> Source | Verdict:
        """The file, or the verdict on every citation of it."""
        if target.repo not in self._trees:
            guess = nearest(target.repo, filter(None, self._trees))
            advice = f'add {target.repo} = "<folder>" to repos under [evidence]'
            advice += f", or write {show(guess)}" if guess else ""
            return Verdict("unknown_repo", f"{show(target.repo)} is not configured; {advice}")
        try:
            return self._at_commit(target) if target.commit else self._in_tree(target)
        except NoHistory as error:
            folder = self._trees[target.repo].root
            return Verdict("no_history", f"{folder} {error}, so the commit cannot be looked up")

    def today(self, target: Target, name: str) -> Source | Verdict:
        is_bare = self._histories[target.repo].is_bare
        return self.open(Target(target.repo, "HEAD" if is_bare else "", (name,)))

    def _in_tree(self, target: Target) -> Source | Verdict:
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
            return Verdict("not_a_file", f"{name} is a folder; cite a file in it")
        if name := kinds.get("odd"):
            return Verdict("not_a_file", f"{name} is not a regular file, nor a link to one")
        # From the root `../x` leads out, while beside the document it may be merely missing.
        name = kinds.get("outside", "")
        if name and ("missing" not in kinds or not leaves_root(name)):
            return Verdict("outside_project", f"{name} {_OUTSIDE}")
        if submodule := _submodule_of(target.names, tree.absent_submodules):
            cause = f"the submodule {submodule} is not checked out"
            return Verdict("in_submodule", f"{cause}; run `git submodule update --init`")
        name = kinds["missing"]
        return Verdict("no_file", f"{name} does not exist; {_advice(name, tree, target.link_from)}")

    def _at_commit(self, target: Target) -> Source | Verdict:
        history, commit = self._histories[target.repo], target.commit
        names = [name for name in target.names if not leaves_root(name)]
        if not names:
            return Verdict("outside_project", f"{target.names[0]} {_OUTSIDE}")
        if not history.has_commit(commit):
            advice = "fetch it, or correct the hash"
            if history.is_shallow:
                advice = "this is a shallow clone, so run `git fetch --unshallow`"
            where = target.repo or "this repository"
            return Verdict("unknown_commit", f"commit {commit} is not in {where}; {advice}")
        for name in names:
            kind, content = history.read(commit, name)
            if kind == "blob":
                return self._source(name, content)
            if kind == "symlink":
                return Verdict("outside_project", f"{name} {_OUTSIDE}")
            if kind == "unfetched":
                advice = "if this is a partial clone, clone it again with no --filter"
                return Verdict("not_fetched", f"{name} at {commit} was not fetched; {advice}")
        if submodule := _submodule_of(names, self._names(target)[1]):
            advice = "name it in [evidence] repos, and pin one of its own commits"
            return Verdict("in_submodule", f"{submodule} is a submodule at {commit}; {advice}")
        advice = "correct the path, or pin a commit that has it"
        return Verdict("no_file", f"there is no file {names[0]} at commit {commit}; {advice}")

    def _source(self, name: str, content: bytes) -> Source | Verdict:
        if content.startswith(_LFS_POINTER):
            return Verdict("lfs_pointer", f"{name} is only a Git LFS pointer; run `git lfs pull`")
        try:
            text = decode(content)
        except Unreadable as error:
            return Verdict("unreadable", f"{name} {error}")
        is_document = name in self._documents or name.lower().endswith(MARKDOWN_SUFFIXES)
        return Source(
            name,
            _without_citations(name, text, self._trees[""]) if is_document else text,
            is_sealed=is_sealed(self._project, self._project.root / name),
        )


def _without_citations(name: str, text: str, tree: Tree) -> str:
    """A document cannot vouch for itself, and two cannot vouch for each other."""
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
    """The path from the root, if it starts with the last name of a submodule's folder."""
    start, _, rest = path.partition("/")
    return [f"{each}/{rest}" for each in submodules if rest and each.endswith(f"/{start}")][:1]


def _unreadable(name: str, cause: str | None) -> Verdict:
    return Verdict("unreadable", f"{name} cannot be read: {cause}; check its permissions")


def _advice(name: str, tree: Tree, link_from: str | None) -> str:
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
