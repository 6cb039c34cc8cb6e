"""Renders what `evalkit fuzz` found, on the terminal and as JSON."""

from typing import Any

from evalkit.commands.fuzz import Fuzzed
from evalkit.core import secrets
from evalkit.core.results import InvariantResult
from evalkit.core.wording import count, show
from evalkit.proof.fuzzing.search import FuzzReport
from evalkit.reporting.run import invariant_json, print_conversation
from evalkit.reporting.screen import Screen
from evalkit.syntax.yaml_nodes import yaml_block


def print_fuzz(screen: Screen, fuzzed: Fuzzed) -> None:
    report, saved = fuzzed.report, fuzzed.saved
    invariants = {result.invariant.id: result.invariant for result in report.invariants}
    for finding in report.findings:
        size = count(len(finding.script.turns), "turn")
        size += "" if finding.is_shortest else "; it may be possible in fewer"
        screen.heading("FOUND", "red", finding.failure.invariant or "a crash", f"in {size}")
        print_conversation(screen, finding.trial, [finding.failure], invariants)
        rate = f"{finding.failed:,} of {count(finding.trials, 'fresh conversation')}"
        if finding.failed:
            rate += f" ({finding.rate:.0%})"
        elif finding.trials:
            rate += ": it is rare, or needs what other conversations left behind"
        screen.field("recurs", rate)
        screen.line()
        for row in yaml_block([report.case_of(finding)]).splitlines():
            screen.line((row, "cyan"))
        screen.line()
    for raised in report.exceptions.values():
        screen.field("exception", raised.failure.message, "yellow", 0)
        for row in yaml_block([report.case_of(raised)]).splitlines():
            screen.line((row, "dim"))
    for name, use in sorted(report.reach.tools.items()):
        figure = f"{count(use.calls, 'call')}, {use.successes:,} succeeded"
        figure += f", {count(use.exceptions, 'exception')}"
        if refusal := use.commonest_refusal:
            figure += f"; commonest refusal: {show(refusal, 100)}"
        if reason := report.reach.skipped.get(name):
            figure = f"skipped: {reason}"
        screen.field("tool", f"{name}: {figure}", "" if use.successes else "yellow", 0)
    for error in report.errors:
        screen.field("error", f"{error.assertion}: {error.message}", "yellow", 0)
    width = max(map(len, invariants))
    for result in report.invariants:
        figure = (
            f"triggered {count(result.checked, 'time')}" if result.checked else "never triggered"
        )
        if result.violated:
            figure += f", violated {result.violated:,}"
        style = "red" if result.violated else "" if result.checked else "yellow"
        claim = report.claim(result)
        standing = claim.standing if report.plays_model else None
        if standing == "held":
            figure, style = f"held in {count(claim.held_in, 'conversation')}; {figure}", "green"
        elif standing == "not_reached":
            figure, style = f"not reached: {report.doubt(result)}", "yellow"
        elif standing == "rests_on_model":
            figure = f"rests on the model: {claim.reason}"
        elif standing == "broken":
            figure = f"broken; {figure}"
        screen.line(f"{result.invariant.id:<{width}}  ", (figure, style))
        for call in report.reach.nearest(result.invariant) if standing == "held" else ():
            attempt = f"{call['name']} {show(call['args'], 80)}: {show(call['result'], 100)}"
            screen.field("refused", attempt, "dim")
    screen.line()
    effort = count(report.conversations, "conversation")
    if report.shrinks:
        effort += f", and {report.shrinks:,} to confirm and shrink"
    screen.field("searched", f"{effort}; --seed {report.seed} repeats it", indent=0)
    if report.crashed:
        screen.field("", f"{report.crashed:,} ended in an exception", "dim", 0)
    if report.findings and report.plays_model:
        screen.field("next", "guard each in code, or say why not with `trusts_model`", indent=0)
    if report.findings:
        news = f"in {saved}" if saved else "not yet: --save FILE keeps the findings as cases"
        screen.field("saved", news, indent=0)
    screen.sandbox(report.sandbox)
    screen.verdict(report.colour, "; ".join(report.reasons) or "no invariant was broken")


def fuzz_json(fuzzed: Fuzzed) -> dict[str, Any]:
    report = fuzzed.report
    return {
        "reasons": report.reasons,
        "reason_codes": report.reason_codes,
        "sandbox": report.sandbox,
        "seed": report.seed,
        "conversations": report.conversations,
        "shrinks": report.shrinks,
        "findings": [
            {
                "invariant": finding.failure.invariant or None,
                "message": finding.failure.message,
                "shortest": finding.is_shortest,
                "rate": finding.rate,
                "failed": finding.failed,
                "trials": finding.trials,
                "case": secrets.hide_in(report.case_of(finding)),
            }
            for finding in report.findings
        ],
        "invariants": [
            invariant_json(result) | _claim(report, result) for result in report.invariants
        ],
        **(_reach(report) if report.plays_model else {}),
    }


def _reach(report: FuzzReport) -> dict[str, Any]:
    tools = [
        {
            "name": name,
            "calls": use.calls,
            "successes": use.successes,
            "exceptions": use.exceptions,
            "commonest_refusal": secrets.hide_in(use.commonest_refusal),
            "skipped": report.reach.skipped.get(name),
        }
        for name, use in sorted(report.reach.tools.items())
    ]
    exceptions = [
        {"message": each.failure.message, "case": secrets.hide_in(report.case_of(each))}
        for each in report.exceptions.values()
    ]
    return {"crashed": report.crashed, "tools": tools, "exceptions": exceptions}


def _claim(report: FuzzReport, result: InvariantResult) -> dict[str, Any]:
    claim = report.claim(result)
    nearest = report.reach.nearest(result.invariant) if claim.held_in else []
    facts = {
        "status": claim.standing,
        "held_in": claim.held_in,
        "nearest_attempts": secrets.hide_in(nearest),
        "kept_by": claim.kept_by,
        "trusts_model": claim.reason or None,
    }
    return facts if report.plays_model else {}
