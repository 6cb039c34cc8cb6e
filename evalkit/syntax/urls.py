"""Tells what counts as the address of a server."""

from urllib.parse import urlsplit


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0 and "{{" not in parts.netloc
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https")
