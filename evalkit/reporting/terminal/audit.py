"""An audit of recordings, on the terminal and as JSON."""

from evalkit.model.wording import count
from evalkit.reporting.summary import print_invariants
from evalkit.reporting.terminal.run import print_conversation
from evalkit.reporting.terminal.screen import COLOURS, Screen
from evalkit.store.audit import Audit


def print_audit(screen: Screen, audit: Audit) -> None:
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
    news = f"the invariants hold in {count(audit.conversations, 'conversation')}"
    screen.verdict(audit.colour, "; ".join(audit.reasons) or news)
