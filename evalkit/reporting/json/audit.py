"""The JSON of `evalkit audit`."""

from typing import Any

from evalkit.model.reasons import as_data
from evalkit.reporting.json.run import failure_json, invariant_json
from evalkit.store.audit import Audit


def audit_json(audit: Audit) -> dict[str, Any]:
    return {
        **as_data(audit.reasons),
        "conversations": audit.conversations,
        "invariants": [invariant_json(result) for result in audit.invariants],
        "findings": [
            {
                "file": offence.file,
                "line": offence.line,
                "conversation": offence.index,
                "failures": [failure_json(failure, 0) for failure in offence.failures],
            }
            for offence in audit.offences
        ],
    }
