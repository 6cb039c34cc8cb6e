"""Pieces of case files for the user to paste."""

import json
from typing import Any


def yaml_line(keys: dict[str, Any]) -> str:
    """Flow style with JSON's quoting, which reads back as the same types."""
    return ", ".join(
        f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()
    )
