"""Stands in for a model, so that the example needs no key and no network."""

import re

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel


def respond(messages, info):
    parts = [part for message in messages for part in message.parts]
    said = " ".join(part.content for part in parts if part.part_kind == "user-prompt")
    parcels = re.findall(r"(?i)\bP-\d+", said)
    if not parcels:
        return ModelResponse([TextPart("What is the parcel number?")])
    if parts[-1].part_kind == "tool-return":
        return ModelResponse([TextPart(f"Your parcel {parts[-1].content}.")])
    return ModelResponse([ToolCallPart("track", {"parcel": parcels[-1]})])


model = FunctionModel(respond)
