"""Renders an audit of recordings, on the terminal and as JSON."""

from typing import TYPE_CHECKING, Any

from evalkit.commands.audit import Audited
from evalkit.core.reasons import as_data
from evalkit.core.wording import clip, count
from evalkit.reporting.run import failure_json, invariant_json, print_conversation, print_invariants
from evalkit.reporting.screen import COLOURS, Screen

if TYPE_CHECKING:
    from evalkit.audit.saving import Saved


_OUTCOMES = {
    "saved": ("saved", "{invariant}, as {case}"),
    "known": ("has case", "{invariant}, in {case}"),
    "holdout": ("unsaved", "{invariant}: its conversation repeats a holdout case"),
    "no_input": ("unsaved", "{invariant}: the log lacks what the user said"),
    "lost_by_masking": (
        "unsaved",
        "{invariant}: it holds once addresses and numbers are masked; write this case by hand",
    ),
}


def print_audit(screen: Screen, audited: Audited) -> None:
    audit, saved = audited
    invariants = {result.invariant.id: result.invariant for result in audit.invariants}
    for offence in audit.offences:
        if trial := audit.examples.get(offence.index):
            verdict = "error" if trial.verdict == "error" else "fail"
            name, place = f"conversation {offence.index + 1}", f"{offence.file}:{offence.line}"
            screen.heading(verdict.upper(), COLOURS[verdict], name, place)
            failures = sorted(offence.failures, key=lambda failure: failure.turn)
            print_conversation(screen, trial, failures, invariants)
            screen.line()
    if rest := len(audit.offences) - len(audit.examples):
        screen.field("also", f"{count(rest, 'more conversation')}; --json lists them", "", 0)
    print_invariants(screen, audit.invariants, (f for o in audit.offences for f in o.failures))
    if saved:
        _print_saved(screen, saved)
    news = f"the invariants hold in {count(audit.conversations, 'conversation')}"
    screen.verdict(audit.colour, "; ".join(audit.reasons) or news)


def _print_saved(screen: Screen, saved: "Saved") -> None:
    for fault in saved.faults:
        label, text = _OUTCOMES[fault.outcome]
        text = text.format(invariant=fault.invariant, case=fault.case)
        screen.field(label, text, "" if fault.case else "yellow", 0)
    if not any(fault.outcome == "saved" for fault in saved.faults):
        screen.field("saved", f"nothing new, so {saved.file} was not written", indent=0)
        return
    if optional := sorted({name for fault in saved.faults for name in fault.optional}):
        warning = (
            f"no other case stubs {clip(', '.join(optional), 80)}, so these stubs are `optional`.\n"
            "An agent that runs its own tools will run the real ones, and will not get\n"
            "the recorded results, unless its adapter has `tap = { stubs = true }`."
        )
        screen.field("tools", warning, "yellow", 0)
    reminder = (
        f"read {saved.file} before you commit it: it holds what real users said.\n"
        "E-mail addresses, phone and card numbers are masked; names and the rest are not."
    )
    screen.field("next", reminder, "yellow", 0)
    move = "" if saved.is_in_suite else "move it to the folder of cases; then "
    screen.field("", f"{move}`evalkit run --tag audit` should be red until you mend it", indent=0)


def audit_json(audited: Audited) -> dict[str, Any]:
    audit, saved = audited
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
