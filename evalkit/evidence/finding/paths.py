"""Whether the left side of a would-be citation looks like a path."""

import posixpath
import re

from msgspec import Struct

from evalkit.evidence.tree import Tree

LONGEST_PATH = 1024
PLACEHOLDER = re.compile(r"<[^<>]+>")
URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*+:|//")
_EXTENSION = re.compile(r"\.[A-Za-z][\w+-]*+$")
_NOT_IN_A_PATH = re.compile(r"""[\s"`*=|;]|://|::|\]\(|\[[^][]*+$|\([^()]*+$""")


class Place(Struct, frozen=True):
    """The project, seen from one document."""

    doc: str
    tree: Tree

    def is_file(self, path: str) -> bool:
        return len(path) <= LONGEST_PATH and self.tree.is_file(path, self.doc)

    def has_file(self, path: str) -> bool:
        """A bare name may be in any folder."""
        return self.is_file(path) or bool(self.tree.named(path))

    def looks_like_path(self, path: str) -> bool:
        if self.is_file(path):
            return True
        filled = PLACEHOLDER.sub("x", path)
        if len(path) > LONGEST_PATH or _NOT_IN_A_PATH.search(filled):
            return False
        folder, slash, _ = posixpath.normpath(filled).partition("/")
        return bool(
            _EXTENSION.search(filled)
            or (folder and slash and self.tree.is_folder(folder, self.doc))
        )

    def counts_without_anchor(self, path: str) -> bool:
        """`example.com:443` has the shape of a file and a line."""
        return "/" in path or self.has_file(path)
