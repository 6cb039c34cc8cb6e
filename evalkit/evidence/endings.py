"""Which files a path may be the end of. It needs only their names, so it serves any commit."""

import posixpath
import re
from collections.abc import Iterable
from functools import cached_property

from evalkit.core.wording import nearest

_SET_APART = re.compile(
    r"(?i)[._]*(?:(?:[\w.-]+[-_.])?(?:templates?|fixtures?|generated|vendor(?:ed)?)"
    r"|test[-_]?data|snapshots|skeletons?|(?:third|3rd)[-_]?party|node_modules|bower_components"
    r"|site-packages|(?:auto|code)?gen-\w+|(?:auto)?gen|dist|build|\{\{.*\}\})_*"
)
# `./a.ts`, an import's `@/a.ts`, a mention's `@a.ts`, and `src/.../a.ts`, whose start is left out.
_LEAD = re.compile(r"\A(?:(?:.*/)?(?:\.\.\.|…)/|(?:\./)+|@/?)")


class Endings:
    def __init__(self, names: Iterable[str]) -> None:
        self._by_name: dict[str, list[str]] = {}
        for name in names:
            self._by_name.setdefault(name.rpartition("/")[2].casefold(), []).append(name)
        self._by_ending: dict[str, dict[str, list[str]]] = {}

    def named(self, file_name: str) -> list[str]:
        """The files of this name, in any folder and any letter case."""
        return self._by_name.get(file_name.casefold(), [])

    def ending_in(self, path: str) -> list[str]:
        """Whole names alone: `pay.py` is not the end of `repay.py`."""
        file_name = path.rpartition("/")[2].casefold()
        if file_name not in self._by_ending:
            endings = self._by_ending[file_name] = {}
            for name in self.named(file_name):
                parts = name.split("/")
                for at in range(len(parts)):
                    endings.setdefault("/".join(parts[at:]), []).append(name)
        return self._by_ending[file_name].get(path, [])

    def meant_by(self, path: str, doc: str) -> list[str]:
        """What a reader of `doc` might open."""
        lead = _LEAD.match(path)
        names = self.ending_in(posixpath.normpath(path))
        if lead and not names:
            start = re.sub(r"(?:\.\.\.|…|\.|@)/?\Z", "", lead[0]).removeprefix("./")
            ending = self.ending_in(posixpath.normpath(path[lead.end() :]))
            names = [name for name in ending if f"/{start}" in f"/{name}"]
        return [name for name in names if not folder_set_apart(name, path, doc)]

    def has_folder(self, folder_name: str) -> bool:
        """Whether a folder of this name holds files, wherever it is."""
        return folder_name in self._by_folder

    def misspelt_as(self, name: str) -> str | None:
        """A file of nearly this name, in a folder that ends alike. Any other is a wild guess."""
        folder, _, file_name = name.rpartition("/")
        files = self._by_folder.get(folder.rpartition("/")[2], {})
        guess = nearest(_stem(file_name), files, least=80)
        return nearest(name, files[guess], least=0) if guess else None

    @cached_property
    def _by_folder(self) -> dict[str, dict[str, list[str]]]:
        found: dict[str, dict[str, list[str]]] = {}
        for names in self._by_name.values():
            for name in names:
                *_, folder, file_name = f"/{name}".split("/")
                found.setdefault(folder, {}).setdefault(_stem(file_name), []).append(name)
        return found


def folder_set_apart(name: str, path: str, doc: str) -> str:
    """A folder of copies or generated files above `name`, which the citation does not name.

    A document inside such a folder speaks of it.
    """
    folders, written = name.split("/")[:-1], path.split("/")[:-1]
    for at, folder in enumerate(folders):
        if _SET_APART.fullmatch(folder) and folder not in written:
            above = "/".join(folders[: at + 1]) + "/"
            if not doc.startswith(above):
                return above
    return ""


def _stem(file_name: str) -> str:
    return posixpath.splitext(file_name)[0]
