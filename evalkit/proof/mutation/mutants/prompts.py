"""A prompt, and the faults that can be planted in a rule: drop it, negate it, change a number."""

import re
import sys
from collections.abc import Iterator
from functools import cached_property

from evalkit.proof.mutation.mutants.edits import Edit
from evalkit.syntax.markdown.sentences import Rule, rules_of
from evalkit.syntax.words import CHINESE

HIDDEN = "\ufffc"  # stands for each character of a placeholder

_UNIT = re.compile(
    r"\\(?:[ux]\{[0-9a-fA-F]+\}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}"
    r"|N\{[^}]*\}|[0-7]{1,3}|\r\n|.)|.",
    re.DOTALL,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\n": "", "\r\n": "", "\r": ""}
_PLACEHOLDER = re.compile(
    r"\{\{.{0,500}?\}\}|\{%.{0,500}?%\}|\{#.{0,2000}?#\}|<%.{0,500}?%>|\$\{[^{}]*\}"
    r"""|\{[^{}"\n]{0,200}\}|\{\w+\["[^{}\n]*\}|\$\$|\$[A-Za-z_][A-Za-z0-9_]*|%%"""
    r"|%(?:\([^()\n]*\)|\d+\$)?[-#0+]?\d*(?:\.\d+)?[sdifrgxea]"
    r"|[{}]",  # a lone brace may be half of a format string's pair
    re.DOTALL,
)
PROSE_WORDS = 8

# No opposite holds a quote, so that each is valid in any literal.
_OPPOSITES = {
    "never": "always",
    "always": "never",
    "cannot": "can",
    "can't": "can",
    "won't": "will",
    "shan't": "shall",
    "must": "must not",
    "should": "should not",
    "shall": "shall not",
    "without": "with",
    "unless": "if",
    "avoid": "prefer",
    "forbidden": "allowed",
    "prohibited": "allowed",
    "allowed": "forbidden",
    "不要": "要",
    "不得": "可以",
    "不能": "能",
    "不可以": "可以",
    "不可": "可",
    "不允许": "允许",
    "不准": "可以",
    "不许": "可以",
    "禁止": "允许",
    "严禁": "允许",
    "允许": "禁止",
    "必须": "不必",
    "不必": "必须",
    "务必": "不必",
    "切勿": "务必",
    "请勿": "请",
    "无需": "需要",
    "绝不": "总是",
    "从不": "总是",
    "永远不要": "总是",
    "总是": "从不",
    "始终": "从不",
    "不": "",
}
_NEGATION = re.compile(
    r"(?<![a-z0-9-])(?:"
    r"(?P<verb>must|should|shall|do|does)\s+not|(?:must|should|shall)(?!\s+(?:never|always))"
    r"|(?:can|won|shan)['’]t|(?P<stem>[a-z]+)n['’]t|not(?!\s+only)(?:[ \t]+(?=\S))?"
    r"|(?<=\bis\s)(?:forbidden|prohibited|allowed)|(?<=\bare\s)(?:forbidden|prohibited|allowed)"
    r"|never|always|cannot|without|unless|avoid"
    r")(?:(?<=\s)|(?![a-z0-9'’-]))"
    "|不(?![同过仅但断错久少管论然要得能可允准许必])|"
    + "|".join(sorted((w for w in _OPPOSITES if not w.isascii() and w != "不"), key=len)[::-1]),
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(?<![A-Za-z0-9_])(?<![0-9][.,])[0-9]{1,18}(?:,[0-9]{3})*(?:\.[0-9]{1,18})?")
_INLINE_NUMBERING = re.compile(
    r"(?<=[(（])\d[)）]|(?<=[:;：；。] )\d[.)] |(?<=[:;：；。])\d[.)、]\D"
)
_COUNTS = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"]
_COUNT = re.compile(rf"\b(?:{'|'.join(_COUNTS[:-1])})\b", re.IGNORECASE)
_WORD = re.compile(r"(?<!\S)[(\"'*]*[^\W\d_]+(?:['’-][^\W\d_]+)*[.,:;!?)\"'*]*(?!\S)")
_SPACE_AFTER = re.compile(r"[ \t]*")
_REST_OF_LINE = re.compile(r"[ \t]*(?:\r\n?|\n)[ \t]*")


class Prompt:
    """A prompt as its reader sees it, with the way back from each character to the file.

    It is built from the stretches of the file that make up its text, in order.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.starts: list[int] = []
        self.ends: list[int] = []
        self._characters: list[str] = []

    def add_text(self, start: int, end: int, *, escapes: bool = False) -> None:
        if not escapes or self.source.find("\\", start, end) < 0:
            self._characters += self.source[start:end]
            self.starts += range(start, end)
            self.ends += range(start + 1, end + 1)
            return
        for unit in _UNIT.finditer(self.source, start, end):
            if character := _decoded(unit[0]):
                self._add(character, *unit.span())

    def add_placeholder(self, start: int, end: int) -> None:
        self._add(HIDDEN, start, end)

    def _add(self, character: str, start: int, end: int) -> None:
        self._characters.append(character)
        self.starts.append(start)
        self.ends.append(end)

    @cached_property
    def text(self) -> str:
        return _PLACEHOLDER.sub(lambda found: HIDDEN * len(found[0]), "".join(self._characters))

    def span(self, start: int, end: int) -> tuple[int, int]:
        return self.starts[start], self.ends[end - 1]

    def rewritten(self, start: int, end: int, kept: set[int], new: str = "") -> str:
        """The source of a stretch, less the characters not `kept`, and with `new` in front.

        What lies between characters stays: quotes that close and open, and continued lines.
        """
        pieces = [new]
        for index in range(start, end):
            if index > start:
                pieces.append(self.source[self.ends[index - 1] : self.starts[index]])
            if index in kept:
                pieces.append(self.source[self.starts[index] : self.ends[index]])
        return "".join(pieces)


def _decoded(unit: str) -> str:
    if len(unit) == 1:
        return unit
    escaped = unit[1:]
    if len(escaped) > 1 and escaped[0] in "xuU":
        return chr(min(int(escaped[1:].strip("{}"), 16), sys.maxunicode))
    return _ESCAPES.get(escaped, "\ufffd" if escaped[0].isalnum() else escaped)


def is_prose(prompt: Prompt) -> bool:
    """Whether a literal is more than a short phrase, a pattern or data."""
    text = prompt.text
    words = len(_WORD.findall(text)) + len(re.findall(f"[{CHINESE}]", text)) / 2
    visible = "".join(text.replace(HIDDEN, "").split())
    if words < PROSE_WORDS / 2 or sum(map(str.isalpha, visible)) < len(visible) / 2:
        return False
    return words >= PROSE_WORDS or len(list(rules_of(text))) > 1


def rule_edits(prompt: Prompt) -> Iterator[Edit]:
    text = prompt.text
    for rule in rules_of(text):
        place = prompt.span(rule.start, rule.end)
        wording = prompt.source[place[0] : place[1]]
        start, end, kept = _drop(text, rule)
        dropped = prompt.rewritten(start, end, kept)
        yield Edit("prompt.drop", *prompt.span(start, end), dropped, wording, *place)
        for operator, changes in (("prompt.negate", _negations), ("prompt.number", _numbers)):
            for found, new in changes(text, rule):
                replacement = prompt.rewritten(*found.span(), set(), new)
                anchor = f"{wording} {found[0]}"
                yield Edit(operator, *prompt.span(*found.span()), replacement, anchor, *place)


def _drop(text: str, rule: Rule) -> tuple[int, int, set[int]]:
    """The stretch to remove, and the characters in it that stay."""
    start, end = rule.item_start, rule.end
    kept = {index for index in range(start, end) if text[index] == HIDDEN}
    if not kept:
        after = _REST_OF_LINE.match(text, end) if _fills_its_lines(text, rule) else None
        after = after or _SPACE_AFTER.match(text, end)
        return start, after.end() if after else end, kept
    # Placeholders stay apart from each other and from the next word, which would extend `$name`.
    last = max(kept)
    for index in [index + 1 for index in kept if index + 1 not in kept]:
        stop = text.find(HIDDEN, index, end)
        if index <= last:
            kept.update([at for at in range(index, stop) if text[at] in " \t"][:1])
        elif index < end < len(text) and text[end].isascii() and text[end].isalnum():
            kept.add(end - 1)
    return start, end, kept


def _fills_its_lines(text: str, rule: Rule) -> bool:
    """Whether its line break can go too, leaving the next line indented as it was."""
    indent = text[text.rfind("\n", 0, rule.item_start) + 1 : rule.item_start]
    after = _REST_OF_LINE.match(text, rule.end)
    if not after or indent.strip() or not after[0].endswith("\n" + indent):
        return False
    return bool(text[after.end() : after.end() + 1].strip())


def _negations(text: str, rule: Rule) -> Iterator[tuple[re.Match[str], str]]:
    for found in _NEGATION.finditer(text, rule.start, rule.end):
        word = found[0].lower().replace("’", "'")
        new = _OPPOSITES.get(word, found["verb"] or found["stem"] or "")
        yield found, _cased_like(found[0], new)


def _numbers(text: str, rule: Rule) -> Iterator[tuple[re.Match[str], str]]:
    for found in _NUMBER.finditer(text, rule.start, rule.end):
        if not _INLINE_NUMBERING.match(text, found.start()):
            whole, point, fraction = found[0].partition(".")
            value = int(whole.replace(",", "")) + 1
            digits = f"{value:,}" if "," in whole else str(value).zfill(len(whole))
            yield found, digits + point + fraction
    for found in _COUNT.finditer(text, rule.start, rule.end):
        if (word := found[0].lower()) in _COUNTS:
            yield found, _cased_like(found[0], _COUNTS[_COUNTS.index(word) + 1])


def _cased_like(model: str, word: str) -> str:
    if model.isupper():
        return word.upper()
    return word.capitalize() if model[0].isupper() else word
