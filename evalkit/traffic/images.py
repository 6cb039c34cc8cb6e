"""Finds the images in data, so that a model is shown them and not their base64."""

import re
from typing import Any

from evalkit.traffic.parts import Json

_DATA_URL = re.compile(r"data:(image/(?:png|jpe?g|gif|webp));base64,([A-Za-z0-9+/]+=*)")


def set_apart(data: Any) -> tuple[Any, list[Json]]:
    """The data with "[image 1]" in place of each, and the images as Chat Completions parts."""
    numbers: dict[str, int] = {}

    def label(url: str) -> str:
        return f"[image {numbers.setdefault(url, len(numbers) + 1)}]"

    def visit(value: Any) -> Any:
        if isinstance(value, dict):
            url = _url_of(value)
            return label(url) if url else {key: visit(item) for key, item in value.items()}
        if isinstance(value, str):
            return _DATA_URL.sub(lambda found: label(found[0]), value)
        return [visit(item) for item in value] if isinstance(value, list) else value

    return visit(data), [{"type": "image_url", "image_url": {"url": url}} for url in numbers]


def for_anthropic(part: Json) -> Json:
    """A Chat Completions image as Anthropic's block. Any other part stays as it is."""
    if part.get("type") != "image_url" or not (url := _url_of(part)):
        return part
    source = {"type": "url", "url": url}
    if found := _DATA_URL.fullmatch(url):
        source = {"type": "base64", "media_type": found[1].replace("jpg", "jpeg"), "data": found[2]}
    return {"type": "image", "source": source}


def _url_of(part: Json) -> str | None:
    kind = part.get("type")
    if kind not in ("image", "image_url", "input_image"):
        return None
    held = part.get("image_url") or part.get("source") or part
    if isinstance(held, dict) and isinstance(held.get("data"), str):
        media_type = held.get("media_type") or held.get("mimeType") or held.get("mime_type")
        held = f"data:{media_type};base64,{''.join(held['data'].split())}"
    elif isinstance(held, dict):
        held = held.get("url") if held is not part else None
    if not isinstance(held, str):
        return None
    return held if _DATA_URL.fullmatch(held) or held.startswith(("http://", "https://")) else None
