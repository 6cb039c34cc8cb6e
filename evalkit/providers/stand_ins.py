"""Steady answers to what an agent asks besides a reply: embeddings, token counts, conversations."""

import base64
import json
import math
import re
import struct
import zlib
from typing import Any
from urllib.parse import parse_qs

from evalkit.providers.parts import Json

_CONVERSATION = re.compile(r"/conversations(?:/([^/]+)(/items)?(?:/([^/]+))?)?$")
# An index that was built with the real model takes only vectors of its size.
_SIZES = {"3-large": 3072, "gemini-embedding": 3072, "embedding-00": 768}


class StandIns:
    """Answers one trial's requests, and keeps the items that it adds to conversations."""

    def __init__(self) -> None:
        self._items: dict[str, list[Json]] = {}
        self._added = 0

    def answer(self, method: str, target: str, body: Json) -> Json | None:
        """Returns the body of the response, or None if the request has no stand-in."""
        path, _, query = target.partition("?")
        path = path.rstrip("/")
        if found := _CONVERSATION.search(path):
            id = found[1] or f"conv_scripted{len(self._items):03}"
            items = self._items.setdefault(id, [])
            added = [self._stored(item) for item in body.get("items") or ()]
            items += added
            if found[2] and not found[3]:
                return _page(added, "order=asc") if method == "POST" else _page(items, query)
            if found[3] and method == "GET":
                return next((item for item in items if item["id"] == found[3]), None)
            if method == "DELETE" and not found[3]:
                return {"id": id, "object": "conversation.deleted", "deleted": True}
            items[:] = [item for item in items if item["id"] != found[3]]
            metadata = body.get("metadata") or {}
            return {"id": id, "object": "conversation", "created_at": 1, "metadata": metadata}
        return _measured(path, body) if method == "POST" else None

    def _stored(self, item: Json) -> Json:
        self._added += 1
        if isinstance(text := item.get("content"), str):
            kind = "output_text" if item["role"] == "assistant" else "input_text"
            notes: Json = {"annotations": []} if kind == "output_text" else {}
            item = item | {"content": [{"type": kind, "text": text, **notes}]}
        return {"type": "message", "id": f"item_{self._added:03}", "status": "completed"} | item


def _page(items: list[Json], query: str) -> Json:
    asked = {key: values[0] for key, values in parse_qs(query).items()}
    items = items if asked.get("order") == "asc" else items[::-1]
    if "after" in asked:
        items = items[[item["id"] for item in items].index(asked["after"]) + 1 :]
    data = items[: int(asked.get("limit", len(items)))]
    first, last = (data[0]["id"], data[-1]["id"]) if data else ("", "")
    ends = {"first_id": first, "last_id": last, "has_more": len(data) < len(items)}
    return {"object": "list", "data": data, **ends}


def _measured(path: str, body: Json) -> Json | None:
    tokens = len(json.dumps(body, ensure_ascii=False)) // 4
    match re.split("[/:]", path)[-1]:
        case "count_tokens":
            return {"input_tokens": tokens}
        case "input_tokens":
            return {"object": "response.input_tokens", "input_tokens": tokens}
        case "countTokens":
            return {"totalTokens": tokens}
        case "embedContent":
            return {"embedding": _gemini_embedding(path, body)}
        case "batchEmbedContents":
            return {"embeddings": [_gemini_embedding(path, each) for each in body["requests"]]}
        case "embeddings":
            return _openai_embeddings(body)
    return None


def _gemini_embedding(path: str, request: Json) -> Json:
    text = " ".join(part.get("text", "") for part in request["content"]["parts"])
    return {"values": _vector(text, path, request.get("outputDimensionality"))}


def _openai_embeddings(body: Json) -> Json:
    given, model, data = body["input"], body.get("model", ""), []
    is_one = isinstance(given, str) or isinstance(given[0], int)  # a text, or its tokens
    for index, text in enumerate([given] if is_one else given):
        vector: Any = _vector(str(text), model, body.get("dimensions"))
        if body.get("encoding_format") == "base64":
            vector = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        data.append({"object": "embedding", "index": index, "embedding": vector})
    usage = {"prompt_tokens": 0, "total_tokens": 0}
    return {"object": "list", "model": model, "data": data, "usage": usage}


def _vector(text: str, model: str, size: int | None) -> list[float]:
    """Returns a unit vector of word counts, so that texts which share words are near."""
    counts = [0] * (size or next((n for name, n in _SIZES.items() if name in model), 1536))
    for word in re.findall(r"\w+", text.casefold()) or [""]:
        counts[zlib.crc32(word.encode()) % len(counts)] += 1
    length = math.hypot(*counts)
    return [each / length for each in counts]
