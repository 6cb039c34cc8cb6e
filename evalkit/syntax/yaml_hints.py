"""A YAML syntax error in the user's terms: its line, and the slip that likely caused it."""

import re

import yaml

from evalkit.model.errors import Problem
from evalkit.syntax.faults import TOO_DEEP, malformed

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
