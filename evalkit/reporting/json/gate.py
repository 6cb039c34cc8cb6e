"""The JSON of `evalkit gate`."""

from collections.abc import Sequence
from typing import Any

import msgspec

from evalkit.gate.receipt import Receipt
from evalkit.model import secrets
from evalkit.model.results import Results
from evalkit.store.comparison import gap_between


def gate_json(receipt: Receipt, runs: Sequence[Results]) -> dict[str, Any]:
    return {
        **secrets.hide_in(msgspec.to_builtins(receipt)),
        "splits": {name: split for results in runs for name, split in results.splits.items()},
        "gap": gap_between(*runs),
    }
