"""The methods and URL patterns by which stubs and assertions name requests."""

import re
from collections.abc import Iterator

from evalkit.core.wording import show, unknown

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


def url_regex(pattern: str) -> str:
    """Returns the regex of a URL in which `*` is any text. With no `?`, any query may follow."""
    pattern = re.sub(r"^(https://[^/?]+):443\b|^(http://[^/?]+):80\b", r"\1\2", pattern)
    pattern = re.sub(r"^https?://[^/?]+", lambda origin: origin[0].lower(), pattern)
    parts = map(re.escape, pattern.removesuffix("/").split("*"))
    return f"^{'.*'.join(parts)}/?" + ("$" if "?" in pattern else r"(\?.*)?$")


def route_faults(method: str = "GET", url: str = "*") -> Iterator[str]:
    """Says why a method or a URL pattern could match no request."""
    if method not in _METHODS:
        yield unknown("method", method, _METHODS)
    if not re.fullmatch(r"(https?://|\*)\S*", url):
        yield f"a URL starts with http://, https:// or *, and has no space, unlike {show(url)}"
