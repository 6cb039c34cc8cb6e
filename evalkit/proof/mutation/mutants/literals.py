"""Finds the prompts in files other than Python: whole texts, and the strings of other languages."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import yaml
from msgspec import structs

from evalkit.proof.mutation.mutants.edits import Edit
from evalkit.proof.mutation.mutants.prompts import Prompt, is_prose, rule_edits
from evalkit.syntax.code.lexing import interpolations, string_literals
from evalkit.syntax.offsets import Lines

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
_FRONT_MATTER = re.compile(r"---\r?\n[\w-]+:.*?\n---[ \t]*(?:\r?\n|\Z)", re.DOTALL)


def may_hold_prompts(file: Path) -> bool:
    return _language(file) is not None


def prompt_edits(file: Path, text: str) -> list[Edit]:
    language = _language(file)
    edits: Iterable[Edit]
    if language == "text":
        edits = [] if text.startswith("#!") else _text_edits(text)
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


def _text_edits(text: str) -> Iterator[Edit]:
    settings = _FRONT_MATTER.match(text)
    prompt = Prompt(text)
    prompt.add_text(settings.end() if settings else 0, len(text))
    return rule_edits(prompt)


def _prose_edits(prompt: Prompt) -> Iterable[Edit]:
    return rule_edits(prompt) if is_prose(prompt) else ()


def _script_edits(text: str, language: str) -> Iterator[Edit]:
    """Strings that are joined by `+` are read as one text."""
    prompt, previous = Prompt(text), 0
    for start, end in string_literals(text, language):
        if not _PLUS.fullmatch(text, previous, start):
            yield from _prose_edits(prompt)
            prompt = Prompt(text)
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
        prompt = Prompt(text)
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


def _yaml_edits(text: str) -> Iterator[Edit]:
    tokens = _yaml_tokens(text)
    lines = Lines(text)
    for before, token in pairwise(tokens):
        if not isinstance(token, yaml.ScalarToken) or isinstance(before, yaml.KeyToken):
            continue
        start, end = token.start_mark.index, token.end_mark.index
        prompt = Prompt(text)
        if token.style in ("|", ">"):
            prompt.add_text(min(lines.bounds(start)[1] or end, end), end)
        elif token.plain:
            prompt.add_text(start, end)
        else:
            prompt.add_text(start + 1, end - 1, escapes=token.style == '"')
        if not is_prose(prompt):
            continue
        # Scanning from the scalar's own line is enough, and keeps a long file quick.
        first = lines.bounds(start)[0]
        shape = _shape(text[first:end])
        for edit in rule_edits(prompt):
            if shape and _shape(edit.applied_within(text, first, end)) == shape:
                yield edit
            elif token.plain:  # what is left would be null, or would start with a brace
                value = " ".join(edit.applied_within(text, start, end).split())
                quoted = json.dumps(value, ensure_ascii=False)
                yield structs.replace(edit, start=start, end=end, replacement=quoted)


def _yaml_tokens(text: str) -> list[yaml.Token]:
    """No tokens if the text is not YAML, as with a template that only renders into it."""
    try:
        return list(yaml.scan(text, Loader=yaml.CSafeLoader))
    except yaml.YAMLError:
        return []


def _shape(text: str) -> list[type]:
    return [type(token) for token in _yaml_tokens(text)]
