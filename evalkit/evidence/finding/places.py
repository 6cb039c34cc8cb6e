"""What may be a path, seen from one document."""

import posixpath
import re

from msgspec import Struct

from evalkit.evidence.tree import Tree

LONGEST_PATH = 1024
PLACEHOLDER = re.compile(r"<[^<>]+>")
URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*+:|//")
_EXTENSION = re.compile(r"\.[A-Za-z][\w+-]*+$")
_NOT_IN_A_PATH = re.compile(r"""[\s"`*=|;]|://|::|\]\(|\[[^][]*+$|\([^()]*+$""")
# Only by its type can a file that has gone be told from `example.com` or `package.module`.
CODE_TYPES = (
    "py|pyi|go|rs|js|jsx|mjs|cjs|ts|tsx|mts|vue|svelte|astro|java|kt|kts|scala|groovy|cs|fs|c|h|cc|"
    "cpp|cxx|hpp|mm|swift|rb|erb|php|pl|lua|dart|ex|exs|erl|hs|ml|clj|jl|zig|sol|sh|bash|zsh|ps1|"
    "sql|tf|proto|graphql|prisma|nix|css|scss"
)
TYPES = (
    f"{CODE_TYPES}|json|jsonl|jsonc|yaml|yml|toml|ini|cfg|conf|xml|properties|gradle|hcl|tfvars|"
    "md|mdx|rst|txt|html|csv|tpl|tmpl|j2|ftl|ipynb"
)
FILE = rf"(?<![\w./@-])[\w./@-]{{1,200}}\.(?:{TYPES})\b"
_CODE = re.compile(rf"[^\s/.]\.(?:{CODE_TYPES})\Z")
_TYPED = re.compile(rf"[^\s/.]\.(?:{TYPES})\Z")
_PRODUCT = re.compile(r"(?i)(?:node|next|nuxt|nest|vue|react|express|three|d3|chart)\.js")
_HOST = re.compile(r"[\w.-]+\.(?:com|org|net|io|dev|in)(?:/|\Z)")
_STAND_IN = re.compile(r"(?:^|/)(?:path/to/|\.\.\./|(?:file|filename|foo)\.\w+\Z)|[…{}$]")
_WEB_PORTS = (80, 443, 3000, 8000, 8080, 8443)


class Place(Struct, frozen=True):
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
        return bool(_EXTENSION.search(filled)) or self._starts_with_folder(filled)

    def is_spaced_path(self, path: str, *, has_dot: bool) -> bool:
        """`my docs/plan b.py` is one path, while `pytest -q tests/a.py` is a command."""
        *before, last = path.split(" ")
        if not before or not self.names_a_file("_".join([*before, last])):
            return False
        if _PRODUCT.fullmatch(last) or any(w[:1] == "-" != w or _TYPED.search(w) for w in before):
            return False
        is_command = self.is_file(last) or self._starts_with_folder(last)
        return self._starts_with_folder(path) or (has_dot and not is_command)

    def names_a_file(self, path: str) -> bool:
        """Stricter than its looks, for forms that hosts, images and modules share."""
        if self.has_file(path):
            return True
        is_elsewhere = path.startswith(("/", "~")) or ":" in path or _HOST.match(path)
        if is_elsewhere or _PRODUCT.fullmatch(path) or _STAND_IN.search(path):
            return False
        return bool(_TYPED.search(path)) and self.looks_like_path(path)

    def has_line(self, path: str, line: int) -> bool:
        """`example.com:443` and `docs.rs:443` have the shape of a file and a line."""
        if "/" in path or self.has_file(path):
            return True
        return line not in _WEB_PORTS and self.names_a_file(path)

    def _starts_with_folder(self, path: str) -> bool:
        folder, slash, _ = posixpath.normpath(path).partition("/")
        return bool(folder and slash and self.tree.is_folder(folder, self.doc))


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


def is_typed(path: str) -> bool:
    return bool(_TYPED.search(path))
