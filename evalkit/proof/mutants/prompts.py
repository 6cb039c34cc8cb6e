"""Makes the mutants of prompts: each sentence is dropped, negated, or given another number.

Prompts are found in text files, and in the strings of code and settings. They are only loosely
Markdown: rules written one to a line would be one paragraph to a parser.
"""

import json
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import yaml
from msgspec import structs

from evalkit.proof.mutants.edits import Edit
from evalkit.syntax.code.lexing import interpolations, string_literals
from evalkit.syntax.markdown import LINE
from evalkit.syntax.text_files import Lines
from evalkit.syntax.words import CHINESE

_LIST_MARKER = re.compile(
    r"[ \t>]*(?:(?:[-*+•]|\d+(?:\.\d+)*[.)]|\(\w{1,2}\)|[a-zA-Z][.)]|(?i:step|rule) \d+[.:])[ \t]+"
    rf"|\d+[.)](?=[{CHINESE}])|(?:\d+|[一二三四五六七八九十]+)[、．）][ \t]*|（\w{{1,2}}）[ \t]*)"
)
_HEADING = re.compile(
    r"#{1,6}(?:\s.*)?|#{2,6}.*|</?[\w-]+(?:\s[^<>]*)?/?>|(?:```|~~~).*|【[^】]*】[:：]?|\[[\w ]+\]"
    r"|\*\*[^*.!。！]+\*\*[:：]?|={2,}.*={2,}|<!--.*-->"
    rf"|(?:[^\s{CHINESE}.!?]+ ){{0,2}}[^\s{CHINESE}.!?]+:|[{CHINESE}]{{1,6}}[:：]"
)
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_END = re.compile(rf"""[.!?]+["'”’)\]*_`]*(?=\s|$)|[。！？；]+[”’」』）*]*|(?<=[{CHINESE}])[!?]+""")
_ABBREVIATION = re.compile(
    r"(?:\b(?:e\.g|i\.e|vs|cf|mrs?|ms|dr|prof|st|approx|incl|fig)|\.\.)\.\Z", re.IGNORECASE
)
_MAYBE_ABBREVIATION = re.compile(r"\b(?:etc|no|inc|ltd|max|min|[a-z]\.[a-z])\.\Z", re.IGNORECASE)
_GOES_ON = re.compile(r"\s*[a-z0-9(]")
_UNFINISHED = re.compile(
    r"(?:[,，、(]|\b(?:the|an?|of|to|in|on|for|and|or|with|by|from|is|are|e\.g\.|i\.e\.))\Z"
)
_LETTER = re.compile(r"[^\W\d_]")
_WRAPPED_WIDTH = 40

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

_SUFFIXES = {
    "text": ".md .mdx .markdown .txt .text .rst .prompt .prompty .j2 .jinja .jinja2 .tmpl .tpl "
    ".template .mustache .hbs .handlebars .liquid",
    "javascript": ".js .mjs .cjs .jsx",
    "typescript": ".ts .mts .cts .tsx",
    "json": ".json .jsonl .jsonc",
    "toml": ".toml",
    "yaml": ".yaml .yml",
}
_LANGUAGES = {suffix: name for name, listed in _SUFFIXES.items() for suffix in listed.split()}
_NOT_PROMPTS = re.compile(
    r"\..*|LICEN[CS]E.*|COPYING|NOTICE|(?:Make|Docker|Proc|Pip|Gem)file|requirements.*\.txt"
)
_PLUS = re.compile(r"\s*\+\s*")
_PROMPT_SETTINGS = re.compile(r"---\r?\n[\w-]+:.*?\n---[ \t]*(?:\r?\n|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Sentence:
    """One sentence or list item.

    `item_start` is where its list marker begins if it is a whole item, and else `start`.
    """

    start: int
    end: int
    item_start: int


@dataclass
class _Paragraph:
    marker: int
    start: int
    end: int


def sentences_of(text: str) -> Iterator[Sentence]:
    for block in _blocks(text):
        spans = [span for span in _sentences(text, block) if _LETTER.search(text, *span)]
        for start, end in spans:
            whole = (start, end) == (block.start, block.end)
            yield Sentence(start, end, block.marker if whole else start)


def _blocks(text: str) -> list[_Paragraph]:
    """Returns the paragraphs and list items, each joined across its wrapped lines."""
    lines = list(LINE.finditer(text))
    blocks: list[_Paragraph] = []
    above = ""
    for number, found in enumerate(lines):
        line = found[0].strip()
        start = found.start() + len(found[0]) - len(found[0].lstrip())
        end = start + len(line)
        marker = _LIST_MARKER.match(text, start, end)
        below = lines[number + 1][0].strip() if number + 1 < len(lines) else ""
        underlined = _UNDERLINE.fullmatch(below) and not (marker or above or _END.search(line))
        wrapped = above and not marker and _continues(above, line)
        heading = _HEADING.fullmatch(line) and not marker and not (wrapped and line[0].islower())
        if not line or heading or underlined or _UNDERLINE.fullmatch(line):
            line = ""
        elif wrapped:
            blocks[-1].end = end
        else:
            blocks.append(_Paragraph(start, marker.end() if marker else start, end))
        above = line
    return blocks


def _continues(above: str, line: str) -> bool:
    """Tells a wrapped sentence from rules written one to a line without full stops."""
    if above.endswith((":", "：", "|")) or re.match(r"[\w-]+: ", line):
        return False
    if line[:1].islower() or _UNFINISHED.search(above[-12:]):
        return True
    chinese = len(re.findall(f"[{CHINESE}]", above))
    return bool(_END.search(line)) and bool(chinese or len(above) >= _WRAPPED_WIDTH)


def _sentences(text: str, block: _Paragraph) -> Iterator[tuple[int, int]]:
    start = block.start
    for stop in _END.finditer(text, block.start, block.end):
        end = stop.end()
        tail = text[max(start, end - 10) : end]
        goes_on = _GOES_ON.match(text, end, block.end)
        unsure = _MAYBE_ABBREVIATION.search(tail) or tail[-1] in "\"'”’)"
        if _ABBREVIATION.search(tail) or (goes_on and unsure):
            continue
        yield start, end
        start = end
        while start < block.end and text[start].isspace():
            start += 1
    if start < block.end:
        yield start, block.end


class PromptText:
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
        """Returns the source of a stretch, less the characters not `kept`, and with `new` in front.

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


def is_prose(prompt: PromptText) -> bool:
    """Says whether a string literal is more than a short phrase, a pattern or data."""
    text = prompt.text
    words = len(_WORD.findall(text)) + len(re.findall(f"[{CHINESE}]", text)) / 2
    visible = "".join(text.replace(HIDDEN, "").split())
    if words < PROSE_WORDS / 2 or sum(map(str.isalpha, visible)) < len(visible) / 2:
        return False
    return words >= PROSE_WORDS or len(list(sentences_of(text))) > 1


def rule_edits(prompt: PromptText) -> Iterator[Edit]:
    text = prompt.text
    for rule in sentences_of(text):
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


def _drop(text: str, rule: Sentence) -> tuple[int, int, set[int]]:
    """Returns the stretch to remove for a sentence, and the placeholders in it that stay."""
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


def _fills_its_lines(text: str, rule: Sentence) -> bool:
    """Says whether a sentence's line break can go too, leaving the next line indented as it was."""
    indent = text[text.rfind("\n", 0, rule.item_start) + 1 : rule.item_start]
    after = _REST_OF_LINE.match(text, rule.end)
    if not after or indent.strip() or not after[0].endswith("\n" + indent):
        return False
    return bool(text[after.end() : after.end() + 1].strip())


def _negations(text: str, rule: Sentence) -> Iterator[tuple[re.Match[str], str]]:
    for found in _NEGATION.finditer(text, rule.start, rule.end):
        word = found[0].lower().replace("’", "'")
        new = _OPPOSITES.get(word, found["verb"] or found["stem"] or "")
        yield found, _cased_like(found[0], new)


def _numbers(text: str, rule: Sentence) -> Iterator[tuple[re.Match[str], str]]:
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


def may_hold_prompts(file: Path) -> bool:
    return _language(file) is not None


def prompt_edits(file: Path, text: str) -> list[Edit]:
    language = _language(file)
    edits: Iterable[Edit]
    if language == "text":
        edits = [] if text.startswith("#!") else _text_edits(text, file.name == "SKILL.md")
    elif language == "yaml":
        edits = _yaml_edits(text)
    elif language == "toml":
        edits = _toml_edits(text)
    else:
        edits = _script_edits(text, language) if language else []
    lines, exempt = Lines(text), exempt_lines(text)
    return [edit for edit in edits if exempt.isdisjoint(lines.spanned(edit.start, edit.end))]


def exempt_lines(text: str) -> set[int]:
    lines = Lines(text)
    return {lines.at(found.start()) for found in re.finditer("pragma: no mutate", text)}


def _language(file: Path) -> str | None:
    language = _LANGUAGES.get(file.suffix.lower()) if file.suffix else "text"
    return None if language == "text" and _NOT_PROMPTS.fullmatch(file.name) else language


def _text_edits(text: str, is_skill: bool) -> Iterator[Edit]:
    settings = _PROMPT_SETTINGS.match(text)
    if settings and is_skill:  # a model reads the description to decide whether to load the skill
        yield from _yaml_edits(settings[0], only="description")
    prompt = PromptText(text)
    prompt.add_text(settings.end() if settings else 0, len(text))
    yield from rule_edits(prompt)


def _prose_edits(prompt: PromptText) -> Iterable[Edit]:
    return rule_edits(prompt) if is_prose(prompt) else ()


def _script_edits(text: str, language: str) -> Iterator[Edit]:
    """Yields the prompt edits in JavaScript or JSON, reading strings joined by `+` as one."""
    prompt, previous = PromptText(text), 0
    for start, end in string_literals(text, language):
        if not _PLUS.fullmatch(text, previous, start):
            yield from _prose_edits(prompt)
            prompt = PromptText(text)
        previous = end
        at = start + 1
        for hole in interpolations(text, at, end - 1) if text[start] == "`" else ():
            prompt.add_text(at, hole[0], escapes=True)
            prompt.add_placeholder(*hole)
            at = hole[1]
        prompt.add_text(at, end - 1, escapes=True)
    yield from _prose_edits(prompt)


def _toml_edits(text: str) -> Iterator[Edit]:
    for start, end in string_literals(text, "toml"):
        quotes = 3 if text.startswith(text[start] * 3, start) else 1
        prompt = PromptText(text)
        prompt.add_text(start + quotes, end - quotes, escapes=text[start] == '"')
        for edit in _prose_edits(prompt):
            if edit.operator != "prompt.drop" or _is_toml(edit.applied_within(text, start, end)):
                yield edit


def _is_toml(literal: str) -> bool:
    try:
        tomllib.loads(f"key = {literal}")
    except tomllib.TOMLDecodeError:
        return False
    return True


def _yaml_edits(text: str, only: str = "") -> Iterator[Edit]:
    """Yields the edits of all values that are prose, or `only` of the value of one key."""
    tokens = _yaml_tokens(text)
    lines = Lines(text)
    key = ""
    for before, token in pairwise(tokens):
        if not isinstance(token, yaml.ScalarToken):
            continue
        if isinstance(before, yaml.KeyToken):
            key = token.value
            continue
        start, end = token.start_mark.index, token.end_mark.index
        prompt = PromptText(text)
        if token.style in ("|", ">"):
            prompt.add_text(min(lines.bounds(start)[1] or end, end), end)
        elif token.plain:
            prompt.add_text(start, end)
        else:
            prompt.add_text(start + 1, end - 1, escapes=token.style == '"')
        if not (key == only if only else is_prose(prompt)):
            continue
        # Scanning from the scalar's own line is enough, and keeps a long file quick.
        first = lines.bounds(start)[0]
        shape = _token_types(text[first:end])
        for edit in rule_edits(prompt):
            if shape and _token_types(edit.applied_within(text, first, end)) == shape:
                yield edit
            elif token.plain:  # what is left would be null, or would start with a brace
                value = " ".join(edit.applied_within(text, start, end).split())
                quoted = json.dumps(value, ensure_ascii=False)
                yield structs.replace(edit, start=start, end=end, replacement=quoted)


def _yaml_tokens(text: str) -> list[yaml.Token]:
    """Returns a text's YAML tokens, or none if it is not YAML."""
    try:
        return list(yaml.scan(text, Loader=yaml.CSafeLoader))
    except yaml.YAMLError:
        return []


def _token_types(text: str) -> list[type]:
    return [type(token) for token in _yaml_tokens(text)]
