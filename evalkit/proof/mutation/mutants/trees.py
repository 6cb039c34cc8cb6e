"""Walks the syntax tree of any `Language`, and makes the edits that its operators offer."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from evalkit.proof.mutation.mutants.edits import Edit
from evalkit.proof.mutation.mutants.javascript import JAVASCRIPT
from evalkit.proof.mutation.mutants.language import Place
from evalkit.proof.mutation.mutants.literals import exempt_lines
from evalkit.syntax.offsets import Lines

_LANGUAGES = {suffix: language for language in [JAVASCRIPT] for suffix in language.grammars}
_JOINED = re.compile(r"[\w$]{2}|[-+*/%<>=&|^]{2}|<!")
_ANCHOR_REACH = 200  # a minified file is one line


class Tree:
    """A grammar lags behind its language, so a statement that it cannot read is no error."""

    def __init__(self, file: Path, source: str) -> None:
        suffix = file.suffix.lower()
        self._language = _LANGUAGES[suffix]
        if self._language.without_logic.search(file.name):
            source = ""
        self._file, self._source, self._lines = file, source, Lines(source)
        self._root = Place.parsed(source, self._language.grammars[suffix]())

    @staticmethod
    def reads(file: Path) -> bool:
        return file.suffix.lower() in _LANGUAGES

    def edits(self, prompts: Sequence[Edit]) -> Iterator[Edit]:
        """Those of `prompts` that parse, then the code's. A prompt's string needs no more."""
        yield from filter(self._parses, prompts)
        exempt = exempt_lines(self._source)
        prose = {edit.start for edit in prompts}
        for place, scope in self._walk():
            for operator in self._language.operators.get(place.type, ()):
                for edit in operator(place):
                    span = range(edit.start, edit.end)
                    if edit.operator == "string.wrap" and not prose.isdisjoint(span):
                        continue
                    if exempt.isdisjoint(self._lines.spanned(edit.start, edit.end)):
                        yield self._finished(edit, scope)

    def unread_lines(self) -> list[int]:
        """Where each statement starts that has no mutants because it could not be parsed."""
        found, pending = set(), [self._root]
        while pending:
            place = pending.pop()
            if not place.node.has_error or self._language.is_off_limits(place):
                continue
            if self._is_unread(place):
                found.add(self._lines.at(place.start))
            else:
                pending += place.children
        return sorted(found)

    def _parses(self, edit: Edit) -> bool:
        """Prompts are found by a lexer, to which two apostrophes in markup enclose a string."""
        around = self._root.around(edit.start, edit.end)
        if not self._source or around in self._language.texts:
            return True
        changed = Tree(self._file, edit.applied_within(self._source, 0, len(self._source)))
        return len(changed.unread_lines()) <= len(self.unread_lines())

    def _walk(self) -> Iterator[tuple[Place, str]]:
        pending = [(self._root, "")]
        while pending:
            place, scope = pending.pop()
            if self._language.is_off_limits(place) or self._is_unread(place):
                continue
            yield place, scope
            if name := self._language.scope_name(place):
                scope = f"{scope}.{name}"
            pending += ((child, scope) for child in reversed(place.children))

    def _is_unread(self, place: Place) -> bool:
        """Whether it is a statement with an error of its own: not in a block or type within it."""
        language = self._language
        if not place.node.has_error or (place.parent and place.parent.type not in language.blocks):
            return False
        pending = [place]
        while pending:
            inner = pending.pop()
            if inner.node.is_error or inner.node.is_missing:
                return True
            if inner.type not in language.blocks and not language.is_off_limits(inner):
                pending += (child for child in inner.children if child.node.has_error)
        return False

    def _finished(self, edit: Edit, scope: str) -> Edit:
        source, new = self._source, edit.replacement
        # `a+-b` must not become `a--b`, nor `return(a)?b:c` start with `returntrue`.
        if _JOINED.match(source[edit.start - 1 : edit.start] + new[:1]):
            new = " " + new
        if _JOINED.match(new[-1:] + source[edit.end : edit.end + 1]):
            new += " "
        first, last = self._lines.bounds(edit.start)
        before = source[max(first, edit.start - _ANCHOR_REACH) : edit.start]
        after = source[edit.start : min(last or len(source), edit.start + _ANCHOR_REACH)]
        anchor = f"{scope} {before} \0 {after} \0 {new[:_ANCHOR_REACH]}"
        return structs.replace(edit, replacement=new, anchor=anchor)
