"""Stands in for the keys that a replay does not need."""

import os
import re
from collections.abc import Mapping
from typing import Any

PLACEHOLDER_KEY = "evalkit-replay-needs-no-key"
VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")

_SHORTEST_REAL_KEY = 12
_OF_CLIENTS = (
    ("OPENAI_API_KEY",),
    ("ANTHROPIC_API_KEY",),
    ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    ("GOOGLE_GENERATIVE_AI_API_KEY",),
)


def is_real_key(key: str) -> bool:
    """Local servers take stand-ins such as "none", and hiding those would garble reports."""
    return len(key) >= _SHORTEST_REAL_KEY and key != PLACEHOLDER_KEY


def without_keys(kind: object, table: Mapping[str, Any]) -> dict[str, Any]:
    """An adapter's settings, with a placeholder for each model's key that is not there."""
    settings = dict(table)
    if kind in ("openai", "anthropic") and _is_missing(table.get("api_key", "")):
        settings["api_key"] = PLACEHOLDER_KEY
    if table.get("tap", False) is not False and isinstance(env := table.get("env"), dict):
        missing = [name for name in env if name.endswith("API_KEY") and _is_missing(env[name])]
        settings["env"] = env | dict.fromkeys(missing, PLACEHOLDER_KEY)
    return settings


def placeholder_keys(environment: Mapping[str, str], addresses: list[str]) -> dict[str, str]:
    """For the known clients, and for those whose address is in a variable such as GROQ_BASE_URL."""
    further = [
        (re.sub(r"_(API_)?(BASE|URL|BASE_URL)$", "", name) + "_API_KEY",) for name in addresses
    ]
    return {
        name: PLACEHOLDER_KEY
        for names in (*_OF_CLIENTS, *further)
        for name in names
        if not any(map(environment.get, names))
    }


def _is_missing(value: object) -> bool:
    return value == "" or any(not os.environ.get(name) for name in VARIABLE.findall(str(value)))
