"""The JSON of `evalkit audit`."""

from typing import TYPE_CHECKING, Any

from evalkit.model.reasons import as_data
from evalkit.reporting.json.run import failure_json, invariant_json
from evalkit.store.audit import Audit

if TYPE_CHECKING:
    from evalkit.proof.from_logs.saving import Saved


def audit_json(audit: Audit, saved: "Saved | None") -> dict[str, Any]:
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
        **({"saved": _saved_json(saved)} if saved else {}),
    }


def _saved_json(saved: "Saved") -> dict[str, Any]:
    faults = [
        {
            "invariant": fault.invariant,
            "outcome": fault.outcome,
            "case": fault.case,
            "optional_stubs": fault.optional,
        }
        for fault in saved.faults
    ]
    return {"file": saved.file, "faults": faults}
