"""Finds the parameter, if there is one, through which a target asks for the conversation."""

from __future__ import annotations

import inspect
import re
from inspect import Parameter
from typing import Any

_NAMES = ("conversation", "conv", "convo")
_OTHER_THINGS = ("id", "history", "messages")
_DATA = r"(?i)(typing\.)?(optional\[|union\[)?(typing\.)?(str|int|float|bool|list|dict|sequence)\b"


def conversation_parameter(function: Any, inputs: int) -> Parameter | None:
    """It is the required one after the first `inputs`, or else has the conversation's name."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[inputs:]
    except ValueError:
        return None
    for place, each in enumerate(parameters):
        is_next = place == 0 and each.kind <= Parameter.POSITIONAL_OR_KEYWORD
        name, is_required = each.name.strip("_").lower(), each.default is each.empty
        if name in _NAMES and (is_required or not _is_data(each)):
            if is_next:
                return each.replace(kind=Parameter.POSITIONAL_ONLY)
            if each.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
                return each
        elif is_next and is_required:
            if _is_data(each) or name.rpartition("_")[2] in _OTHER_THINGS:
                raise TypeError(
                    f"the target requires `{each}`, which evalkit cannot give; give it a default, "
                    "or take `conversation`, which has the id, given and history"
                )
            return each.replace(kind=Parameter.POSITIONAL_ONLY)
    return None


def _is_data(parameter: Parameter) -> bool:
    """Whether its default or its annotation says that it holds plain data."""
    annotation = parameter.annotation
    written = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    has_data = isinstance(parameter.default, (str, int, float, list, tuple, dict))
    return has_data or re.match(_DATA, written) is not None
