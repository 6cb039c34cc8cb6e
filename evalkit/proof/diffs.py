"""Shows a fault as the lines that it changes, before and after."""

from evalkit.core.secrets import hide

_CONTEXT = 100
_LINE = 1000
"""Text is hidden before it is cut: half of a secret would not be known."""


def edit_diff(text: str, start: int, original: str, replacement: str) -> str:
    end = start + len(original)
    before = hide(text[text.rfind("\n", 0, start) + 1 : start][-_LINE:])[-_CONTEXT:]
    before = before.removeprefix("\ufeff").lstrip()
    after = hide(text[end : end + _LINE].partition("\n")[0])[:_CONTEXT]
    if original.endswith("\n"):
        after = ""
    return "\n".join(
        f"{sign} {line}".rstrip()
        for sign, middle in (("-", original), ("+", replacement))
        for line in f"{before}{middle}{after}".splitlines() or [""]
    )
