"""Finds the images in data, so that a model is shown them and not their base64."""

import re
from typing import Any

from evalkit.providers.parts import Json

DATA_URL = re.compile(r"data:(image/(?:png|jpe?g|gif|webp));base64,([A-Za-z0-9+/]+=*)")


def without_images(data: Any) -> tuple[Any, list[Json]]:
    """Returns the data with "[image 1]" in place of each image, and the images as content parts."""
    numbers: dict[str, int] = {}

    def label(url: str) -> str:
        return f"[image {numbers.setdefault(url, len(numbers) + 1)}]"

    def visit(value: Any) -> Any:
        if isinstance(value, dict):
            url = image_url_of(value)
            return label(url) if url else {key: visit(item) for key, item in value.items()}
        if isinstance(value, str):
            return DATA_URL.sub(lambda found: label(found[0]), value)
        return [visit(item) for item in value] if isinstance(value, list) else value

    return visit(data), [{"type": "image_url", "image_url": {"url": url}} for url in numbers]


def image_url_of(part: Json) -> str | None:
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
    return held if DATA_URL.fullmatch(held) or held.startswith(("http://", "https://")) else None
