"""Reads YAML into nodes, explains its syntax errors, and writes YAML that reads back the same.

It works on the parser's events, which keep each scalar as typed with its line, and let depth and
aliases be counted before they cost anything. PyYAML's own composer overflows the C stack on deep
nesting.
"""

import re
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from evalkit.core.errors import Problem, Refused
from evalkit.core.limits import MAX_ALIAS_NODES, MAX_DEPTH
from evalkit.syntax.nodes import TOO_DEEP, Node, duplicate_key, malformed, too_deep

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CORE = "tag:yaml.org,2002:"
_HARMLESS_TAGS = {f"{_CORE}str", f"{_CORE}seq", f"{_CORE}map"}
_CHARACTERS_PER_NODE = 256  # A few aliases of a huge text cost as much as many small ones.


def read_yaml(text: str, name: str, problems: list[Problem]) -> list[Node]:
    """Returns every document that holds something, up to the first syntax error."""
    documents: list[Node] = []
    try:
        builder = _Builder(text, name, problems)
        while (event := builder.next_event()) is not None:
            if type(event) is yaml.DocumentStartEvent:
                document = builder.document()
                if not document.is_empty:
                    documents.append(document)
    except yaml.YAMLError as error:
        problem = explain(error, text, name)
        if problems and (problems[-1].file, problems[-1].line) == (name, problem.line):
            problems.pop()  # A symptom of the same slip, as in `{{ total }} due`.
        problems.append(problem)
    except UnicodeDecodeError:  # The parser decodes the %-escapes of a tag.
        problems.append(malformed(name, None, "YAML", ": quote text that starts with !"))
    except Refused as refusal:
        problems.extend(refusal.problems)
    return documents


class _Builder:
    def __init__(self, text: str, name: str, problems: list[Problem]) -> None:
        self.next_event: Any = _Parser(text).get_event
        self.name = name
        self.problems = problems
        self.anchors: dict[str, Node | None] = {}  # None while the anchored node is still open.
        self.measured: dict[int, tuple[int, int, object]] = {}
        self.alias_nodes = 0

    def document(self) -> Node:
        self.anchors.clear()
        return self.node(self.next_event(), 0)

    def report(self, line: int, message: str) -> None:
        self.problems.append(Problem(self.name, line, message))

    def node(self, event: Any, depth: int) -> Node:
        kind = type(event)
        line = event.start_mark.line + 1
        anchor = event.anchor
        if kind is AliasEvent:
            return self.alias(anchor, line, depth)
        if (tag := event.tag) is not None and tag not in _HARMLESS_TAGS:
            typed = tag.replace(_CORE, "!!")
            self.report(line, f"the YAML tag {typed} is not supported; if it is text, quote it")
        if kind is ScalarEvent:
            node = Node(event.value, line, tag is None and not event.style)
        else:
            if depth >= MAX_DEPTH:
                raise too_deep(self.name, line)
            if anchor is not None:
                self.anchors[anchor] = None
            read = self.mapping if kind is MappingStartEvent else self.sequence
            node = Node(read(depth + 1), line)
        if anchor is not None:
            self.anchors[anchor] = node
        return node

    # Most events are bare scalars, so the two loops below handle those without a call.

    def sequence(self, depth: int) -> list[Node]:
        items: list[Node] = []
        next_event = self.next_event
        while (kind := type(event := next_event())) is not SequenceEndEvent:
            if kind is ScalarEvent and event.anchor is None and event.tag is None:
                items.append(Node(event.value, event.start_mark.line + 1, not event.style))
            else:
                items.append(self.node(event, depth))
        return items

    def mapping(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merged = None
        next_event = self.next_event
        while (kind := type(first := next_event())) is not MappingEndEvent:
            line = first.start_mark.line + 1
            if kind is ScalarEvent and first.anchor is None and first.tag is None:
                key = first.value
            else:
                key = self.unusual_key(first, depth)
            event = next_event()
            is_scalar = type(event) is ScalarEvent
            if is_scalar and event.anchor is None and event.tag is None:
                value = Node(event.value, event.start_mark.line + 1, not event.style, "", line)
            else:
                value = self.node(event, depth)
                value.key_line = line
            if key == "<<" and kind is ScalarEvent and not first.style:
                if merged is not None:
                    self.problems.append(duplicate_key(self.name, line, key, merged))
                merged = value
            elif key in entries:
                self.problems.append(duplicate_key(self.name, line, key, entries[key]))
            elif key is not None:
                entries[key] = value
        return entries if merged is None else self.inherited(merged) | entries

    def unusual_key(self, event: Any, depth: int) -> str | None:
        key = self.node(event, depth)
        if isinstance(key.value, str):
            return key.value
        advice = "if this is text with {{ }} or [ ], put it in quotes"
        self.report(key.line, f"a key must be text, not a list or a mapping; {advice}")
        return None

    def inherited(self, merged: Node) -> dict[str, Node]:
        """Returns the entries that `<<` brings in. Of several mappings, the earliest wins."""
        entries: dict[str, Node] = {}
        for source in merged.value if isinstance(merged.value, list) else [merged]:
            if isinstance(source.value, dict):
                for key, value in source.value.items():
                    entries.setdefault(key, value)
            else:
                self.report(source.line, "<< takes a mapping or a list of them, as in <<: *base")
        return entries

    def alias(self, anchor: str, line: int, depth: int) -> Node:
        if anchor not in self.anchors:
            message = f"the alias *{anchor} has no &{anchor} above it; if it is text, quote it"
            self.report(line, message)
            return Node(f"*{anchor}", line)
        target = self.anchors[anchor]
        if target is None:
            message = f"the alias *{anchor} is inside what it names, which forms a cycle"
            raise Refused.at(self.name, line, message)
        size, height = self.measure(target)
        self.alias_nodes += size
        if self.alias_nodes > MAX_ALIAS_NODES:
            message = f"aliases add more than the limit of {MAX_ALIAS_NODES:,} nodes"
            raise Refused.at(self.name, line, message)
        if depth + height > MAX_DEPTH:
            raise Refused.at(self.name, line, f"with *{anchor} filled in, {TOO_DEEP}")
        return Node(target.value, line, target.plain)

    def measure(self, node: Node) -> tuple[int, int]:
        """Returns the size and height that a node would have with its aliases written out."""
        value = node.value
        if isinstance(value, str):
            return 1 + len(value) // _CHARACTERS_PER_NODE, 0
        if id(value) not in self.measured:
            children = value if isinstance(value, list) else value.values()
            parts = [self.measure(child) for child in children]
            size = 1 + sum(size for size, _ in parts)
            height = 1 + max((height for _, height in parts), default=0)
            self.measured[id(value)] = size, height, value  # Held, so its id is not reused.
        return self.measured[id(value)][:2]


_HINTS_BY_PROBLEM = (
    ("escape", "in double quotes a backslash starts an escape; use single quotes"),
    ("hexdecimal", "in double quotes a backslash starts an escape; use single quotes"),
    ("quoted scalar", "a quote is never closed"),
)
_VALUE_START = r"(?:^|: |- ) *"
_HINTS_BY_LINE = (
    (r"^[ -]*\t", "indent with spaces, not tabs"),
    (r"^```", "remove the Markdown code fence"),
    (r"\{\{", "put text that holds {{ in quotes"),
    (r"^[ -]*[\w.]+: +[^\s\"'\[{].*:(?: |$)", "put text that holds a colon in quotes"),
    (r"^[ -]*[\w.]+：", "a key ends with an ASCII colon and a space, not with ："),
    (r"^[ -]*[\w.]+:[^\s/]", "put a space after the key's colon"),
    (_VALUE_START + r"[@`%*&!|>]\S", "put text that starts with punctuation in quotes"),
    (_VALUE_START + r"'[^']*'\w", "inside single quotes, write an apostrophe twice"),
    (_VALUE_START + r"(?:\"[^\"]*\"|\[[^]]*\]) *[^\s,:#\]}]", "put the whole value in quotes"),
)
_HINTS_BY_CONTEXT = (
    ("flow", "close each [ and {, and quote items that hold : ? [ ] { } or a comma"),
    ("block", "check that the line is indented like its neighbours"),
    ("mapping values", "check the indentation, and put text that holds a colon in quotes"),
)
_ODD_SPACE = re.compile(r"[ -]*(?:[\w.]+:)?[\u00a0\u3000]")
_LONGEST_EXAMINED = 500  # Keeps the patterns above quick on a file that is one huge line.


def explain(error: yaml.YAMLError, text: str, name: str) -> Problem:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return _unprintable(error, text, name)
    lines = text.rstrip("\n").split("\n")
    said = " ".join(filter(None, (error.problem, error.context)))
    mark = error.problem_mark
    # What is left unfinished is noticed only later, so point at where it began.
    unfinished = "end of stream" in said or "simple key" in said or mark.line >= len(lines)
    if unfinished and error.context_mark:
        mark = error.context_mark
    index = min(mark.line, len(lines) - 1)
    if "nesting depth" in said:  # The parser's own limit, met while it looks ahead.
        return Problem(name, index + 1, TOO_DEEP, safe=True)
    if "flow" in said and error.context_mark and error.context_mark.line < index:
        said += f" that starts on line {error.context_mark.line + 1}"
    source = lines[index][:_LONGEST_EXAMINED]
    for near in (index, max(index - 1, 0)):  # This slip often shows only on the next line.
        if _ODD_SPACE.match(lines[near][:_LONGEST_EXAMINED]):
            cause = ": a no-break or wide space stands for a plain one"
            return malformed(name, near + 1, "YAML", cause)
    hints = [
        *(hint for words, hint in _HINTS_BY_PROBLEM if words in said),
        *(hint for pattern, hint in _HINTS_BY_LINE if re.search(pattern, source)),
        *(hint for words, hint in _HINTS_BY_CONTEXT if words in said),
    ]
    return malformed(name, index + 1, "YAML", "; ".join([f": {said}", *hints[:1]]))


def _unprintable(error: yaml.YAMLError, text: str, name: str) -> Problem:
    found = yaml.reader.Reader.NON_PRINTABLE.search(text)
    if not found:
        return malformed(name, None, "YAML", f": {error}")
    code = f"{ord(found[0]):04X}"
    advice = f'remove it, or write it in double quotes as "\\u{code}"'
    line = text.count("\n", 0, found.start()) + 1
    cause = f": the control character U+{code} is not allowed; {advice}"
    return malformed(name, line, "YAML", cause)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML would leave `1e3` and `tRue` bare, which the loader types.
    is_safe = text.isprintable() and Node(text, 0, plain=True).data() == text
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_safe else '"')


_Dumper.add_representer(str, _text)


def yaml_block(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)
