"""Sets apart the reasoning that a model writes into its text, between <think> tags."""

import re

from evalkit.syntax.json_data import DuplicateKey, load_unique

_OPEN, _CLOSE = "<think>", "</think>"
# A tag in a code span or a fence is one that the reply talks about.
_TAG_OR_CODE = re.compile(r"(</?think>)|```.*?```|`[^`\n]*+`", re.DOTALL)


def split(text: str) -> tuple[str, list[str], bool]:
    """The reply, the passages of reasoning, and whether the last of them was left open."""
    if (_OPEN not in text and _CLOSE not in text) or _is_json(text):
        return text, [], False
    said: list[str] = []
    thoughts: list[str] = []
    is_open = False
    start = position = 0
    last_close = text.rfind(_CLOSE)
    while found := _TAG_OR_CODE.search(text, position):
        position = found.end()
        if found[1] == _CLOSE and not thoughts:  # the chat template opened it
            thoughts.append(text[: found.start()])
        elif found[1] == _OPEN and position <= last_close:
            end = text.index(_CLOSE, position)
            said.append(text[start : found.start()])
            thoughts.append(text[position:end])
            position = end + len(_CLOSE)
        elif found[1] == _OPEN and _begins_line(text, start, found.start()):
            said.append(text[start : found.start()])
            thoughts.append(text[position:])
            position, is_open = len(text), True
        else:
            continue
        start = position
        if len(thoughts) == 1 and _is_json(text[start:]):
            break
    reply = "".join([*said, text[start:]])
    return reply.strip() if thoughts else reply, [each.strip() for each in thoughts], is_open


def _begins_line(text: str, start: int, at: int) -> bool:
    while at > start and text[at - 1] in " \t":
        at -= 1
    return at == start or text[at - 1] == "\n"


def _is_json(text: str) -> bool:
    try:
        load_unique(text, strict=False)
    except DuplicateKey:
        return True
    except (ValueError, RecursionError):
        return False
    return True
