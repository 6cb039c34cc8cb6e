"""A problem in a holdout case says where it is, and quotes nothing from it.

Even a key may be a piece of an input, as in `{input: Hi, my order is late}`. So a message keeps
only an opening that is known to be evalkit's own words.
"""

import re

from evalkit.model.errors import Problem
from evalkit.suite.keys import CASE_KEYS, FILE_KEYS, INVARIANT_KEYS, STUB_KEYS

_KEY = "|".join(sorted({*CASE_KEYS, *FILE_KEYS, *INVARIANT_KEYS, *STUB_KEYS}))
_CELL = re.compile(r'[^:"]{1,31}![A-Z]+\d+: ')
_MISSPELT = re.compile(r'unknown (?:key|column) "(\w+)"; did you mean "(\w+)"\?')
_OWN_WORDS = re.compile(
    "|".join(
        (
            r"(?:the file is|cannot be read|the nesting is|the row has|this case has) .*",
            r"(?:this turn has|a case has input|min_pass is|defaults apply|no judge is) .*",
            rf"(?:{_KEY}) (?:is empty;|takes the reason,) .*",
            rf"(?:{_KEY}|a case|a turn|a tag|a tool stub) must be .*?(?=, but is )",
            r"not valid (?:YAML|JSON)",
            r"(?:unknown|duplicate) (?:key|column|action|split|status)",
        )
    )
)
_SUBJECT = re.compile(rf"(?:{_KEY})(?=:| forbids | takes )")
_SLIPS = 2


def seal_problems(problems: list[Problem], start: int) -> None:
    problems[start:] = [Problem(p.file, p.line, _sealed(p.message)) for p in problems[start:]]


def _sealed(message: str) -> str:
    cell = found[0] if (found := _CELL.match(message)) else ""
    body = message.removeprefix(cell)
    opening = _opening(body)
    if opening == body:
        return message
    return f"{cell}{opening} (holdout is sealed: `evalkit lint --reveal` shows the rest)"


def _opening(body: str) -> str:
    from rapidfuzz.distance import OSA

    if (found := _MISSPELT.match(body)) and OSA.distance(found[1], found[2]) <= _SLIPS:
        return found[0]
    if found := _OWN_WORDS.match(body):
        return found[0]
    return f"{found[0] if (found := _SUBJECT.match(body)) else 'something here'} is not valid"
