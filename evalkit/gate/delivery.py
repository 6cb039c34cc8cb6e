"""Runs every check in turn, comes to one verdict, and writes the receipt."""

import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from evalkit.core.errors import Problem, Refusals, Refused
from evalkit.core.reasons import Reason, colour_of
from evalkit.core.results import BaseCommit
from evalkit.core.trials import Verdict
from evalkit.core.wording import listed, unknown
from evalkit.evidence.report import REPORT_FILE
from evalkit.gate.context import GateContext
from evalkit.gate.receipt import (
    DECIDING_REPORTS,
    FILE,
    CheckOutcome,
    Content,
    Receipt,
    environment_digest,
)
from evalkit.holdout import log
from evalkit.proof.mutation import report as mutation
from evalkit.proof.probes import report as probing
from evalkit.runs.plans import is_dirty, sandbox_note
from evalkit.store.reports import store_report
from evalkit.store.runs import prune
from evalkit.system import git
from evalkit.system.files import require_writable

_FILES = {
    "probes": probing.REPORT_FILE,
    "mutation": mutation.REPORT_FILE,
    "evidence": REPORT_FILE,
}


def checks_to_run(
    gate: GateContext, only: Sequence[str], base: BaseCommit | None, with_waivers: bool
) -> list[str]:
    """Returns the checks that are due, and refuses all that can be refused before they run."""
    if base:
        from evalkit.gate.base.comparison import HoldsBase, carry_baseline_over, load_waivers

        if "base" in gate.checks:
            raise Refused("a check of your own is named base; rename it, to compare with a base")
        load_waivers(gate.project)
        gate.checks["base"] = HoldsBase(base, with_waivers)
        with suppress(Refused):  # the check concerned says what is wrong
            carry_baseline_over(gate, base.commit)
    elif "base" in only and "base" not in gate.checks:
        raise Refused("the check base needs one: add --base REF, or base under [gate]")
    every = list(gate.checks)
    names = [name for name in every if name in (only or every)]
    _refuse_bad_setup(gate, every, only, set(names) - set(gate.project.config.gate.skip))
    require_writable(gate.project.reports / FILE)
    return names


def run_gate(
    gate: GateContext,
    content: Content,
    names: list[str],
    base: BaseCommit | None,
    still_open: dict[str, Verdict],
) -> Receipt:
    """Runs the checks. `content` is from before any file was read, so that no edit goes unseen."""
    project = gate.project
    commit, dirty = git.head_commit(project.root), is_dirty(project, DECIDING_REPORTS)
    environment, checks = environment_digest(project), []
    stored: set[str] = set()
    for name in names:
        checks.append(_outcome(gate, name, base))
        for part, report in gate.reports().items():
            if part not in stored:  # at once, so that a kill in a later check does not lose it
                store_report(project, _FILES[part], report)
                stored.add(part)
        content.look_again()

    reasons = [
        Reason.of(code, n=len(found), names=listed(found))
        for verdict, code in (("fail", "checks_failed"), ("error", "checks_errored"))
        if (found := [check.name for check in checks if check.verdict == verdict])
    ]
    if all(check.verdict == "skip" for check in checks):
        reasons.append(Reason.of("all_checks_skipped"))
    if content.changed:
        reasons.append(Reason.of("content_changed", names=listed(sorted(content.changed), 5)))
    receipt = Receipt(
        ok=not reasons,
        colour=colour_of(reasons),
        reasons=[*map(str, reasons)],
        reason_codes=[reason.code for reason in reasons],
        whole=names == list(gate.checks),
        content=content.hash,
        environment=environment,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        commit=commit,
        dirty=bool(content.changed) or dirty,
        adapter=gate.options.adapter,
        tape=gate.options.tape or "off",
        checks=checks,
        runs={split: run.name for split, (run, _) in gate.runs.items()},
        base=base if "base" in names else None,
        exemptions=_exemptions(gate),
        sandbox=sandbox_note(project, vars(gate).get("job")),
        left_open={name: verdict for name, verdict in still_open.items() if name not in names},
    )
    store_report(project, FILE, receipt)
    prune(project)
    return receipt


def _exemptions(gate: GateContext) -> dict[str, int]:
    cases = gate.suite.cases
    verdicts = []
    with suppress(Refused):  # the baseline check says what is wrong with it
        verdicts = [
            gate.baseline and gate.baseline.verdict_on(case) for case in cases if not case.skip
        ]
    return {
        "skipped_cases": sum(bool(case.skip) for case in cases),
        "known_failures": sum(verdict in ("fail", "error") for verdict in verdicts),
        "allowed_leaks": sum(bool(case.allow_leak) for case in cases),
        "allowed_decoys": sum(bool(case.allow_decoys) for case in cases),
        "adopted_debts": sum(owed.total() for owed in gate.ratchet.debts.values()),
        "rules_left_to_the_model": sum(bool(each.trusts_model) for each in gate.suite.invariants),
    }


def _refuse_bad_setup(
    gate: GateContext, every: list[str], only: Sequence[str], due: set[str]
) -> None:
    with Refusals() as refusals:
        with refusals.collect():
            if strangers := [name for name in only if name not in every]:
                raise Refused(Problem(None, None, unknown("check", n, every)) for n in strangers)
        with refusals.collect():
            if any(gate.checks[name].needs_agent for name in due) and gate.project.config.adapters:
                _ = gate.job, gate.baseline, log.usage(gate.project, gate.suite)


def _outcome(gate: GateContext, name: str, base: BaseCommit | None) -> CheckOutcome:
    if reason := gate.project.config.gate.skip.get(name):
        return CheckOutcome(name, "skip", reason)
    started = time.monotonic()
    result = gate.run_check(name)
    command = f"evalkit {gate.checks[name].command or shlex.join(['gate', '--only', name])}"
    if name == "base" and base:
        words = ["--only", name, "--base", base.ref]
        command = f"evalkit gate {shlex.join(words)}"
    seconds = round(time.monotonic() - started, 2)
    idle = name in gate.idle
    return CheckOutcome(
        name, result.verdict, result.summary, result.findings, command, seconds, idle
    )
