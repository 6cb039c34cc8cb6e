"""The first screen's words, for a reader who knows none of evalkit's terms."""

from collections.abc import Iterator

from msgspec import Struct

from evalkit.commands.report import Report
from evalkit.core.results import verdict_of
from evalkit.core.wording import count, listed
from evalkit.gate.receipt import CheckOutcome


class Meaning(Struct, frozen=True):
    """What a check `asks`, what it means when it fails, and what to do then."""

    asks: str
    failure: str
    remedy: str


MEANINGS = {
    "cases": Meaning(
        "Does the agent get the test conversations (cases) right?",
        "The agent got test conversations wrong, or broke a rule that must always hold.",
        "Mend the agent where its conversations go wrong",
    ),
    "holdout": Meaning(
        "Does it also get right those that its developers never see?",
        "The agent does too badly on conversations that it was not tuned on.",
        "Add everyday cases of the kinds that it gets wrong, and mend the agent on those",
    ),
    "baseline": Meaning(
        "Does all still work that worked at the last accepted run?",
        "Something that used to work no longer does.",
        "Mend what got worse",
    ),
    "leak": Meaning(
        "Are the tests kept out of the agent's own code and prompts?",
        "The agent may have been given its tests, so passing them shows little.",
        "Take the tests' text out of the places listed below",
    ),
    "probes": Meaning(
        "Do the tests notice bugs planted on purpose (probes)? Can each expectation (assertion) "
        "fail?",
        "The tests missed a bug that was planted on purpose, or some could never fail.",
        "Tighten the tests named under Proof",
    ),
    "mutation": Meaning(
        "What share of small automatic edits to the agent (mutants) do the tests notice?",
        "Too many small edits to the agent go unnoticed by the tests.",
        "Add the checks that are suggested under Proof",
    ),
    "proof": Meaning(
        "Has each rule that must always hold (invariant) been seen to catch a bug (witnessed)?",
        "A rule that must always hold has never been seen to catch a bug.",
        "Plant a bug that breaks each rule listed below",
    ),
    "evidence": Meaning(
        "Is the code that the documents quote (citations) really there?",
        "The documents quote code that is not there, or too little of it to check.",
        "Correct the documents listed under Citations",
    ),
    "base": Meaning(
        "Are the tests as strict as before this change?",
        "This change makes the tests easier to pass, and gives no reason.",
        "Mend the change, or ask a reviewer to accept it",
    ),
}
_GATE = "`evalkit gate`, which runs every check"


class Objection(Struct, frozen=True):
    says: str
    detail: str = ""


class Advice(Struct, frozen=True):
    """The first screen's text. `next` has commands in backticks, and none of the user's text."""

    title: str
    why: list[Objection]
    next: str
    caveats: list[str]


def meaning_of(contents: Report, check: str) -> Meaning | None:
    """Returns what a built-in check means. With no base, a check named base is the user's."""
    has_base = contents.receipt and contents.receipt.base
    return MEANINGS.get(check) if check != "base" or has_base else None


def advise(contents: Report) -> Advice:
    colour, receipt = contents.headline().colour, contents.receipt
    caveats = list(_caveats(contents))
    if colour == "green" and receipt and receipt.whole:
        passed = sum(check.verdict == "pass" for check in receipt.checks)
        gated = {run.header.adapter for run in contents.runs.values()}
        adapter = f" with adapter {listed(sorted(gated), 2)}" if gated else ""
        good = Objection(f"{count(passed, 'check')} ran on this content{adapter}; none objects.")
        return Advice("Ready to ship", [good], "Ship it. Any edit needs a new gate.", caveats)
    if colour == "green":
        so_far = Objection("All that ran has passed, but not every check has run.")
        return Advice("Green so far", [so_far], f"Before you ship, run {_GATE}.", caveats)

    troubles = sorted(_troubles(contents), key=lambda check: check.verdict != "fail")
    why = [_objection(contents, check) for check in troubles]
    if receipt and not troubles and receipt.reasons:
        why.append(Objection("The checks could not vouch for it.", "; ".join(receipt.reasons)))
    if worse := sum(each.is_worse for each in contents.later):
        why.append(Objection(f"{count(worse, 'test conversation')} went wrong in a later run."))
    why += [Objection("This content did not pass earlier.", e.text) for e in contents.unsettled]
    if contents.outdated:
        changed = "The project has changed since some of these results were made."
        why.insert(0 if "gate" in contents.stale else len(why), Objection(changed))
    title = "Do not ship" if colour == "red" else "Inconclusive: do not ship yet"
    why = why or [Objection("No test or check has run yet.")]
    return Advice(title, why, _next(contents, troubles), caveats)


def _troubles(contents: Report) -> Iterator[CheckOutcome]:
    """Yields the gate's checks that did not pass, then the other results that are not green."""
    receipt, results = contents.receipt, contents.results
    checks = [c for c in (receipt.checks if receipt else ()) if c.verdict in ("fail", "error")]
    yield from checks
    told = {check.name for check in checks}
    parts = {"cases": results, "probes": contents.probes, "mutation": contents.mutation}
    verdicts = {name: (p.colour, "; ".join(p.reasons)) for name, p in parts.items() if p}
    verdicts |= {"evidence": contents.evidence.verdict()} if contents.evidence else {}
    told |= {"cases"} if told & {"holdout", "baseline"} else set()
    for name, (colour, reasons) in verdicts.items():
        if colour != "green" and name not in told:
            yield CheckOutcome(name, verdict_of(colour), reasons)


def _trouble_meaning(contents: Report, check: str) -> Meaning | None:
    """Returns what a check's failure means here, which may be narrower than its usual meaning."""
    results = contents.results
    if check == "cases" and results and not contents.receipt:
        failed = {case.planned.case.split for case in results.cases if case.verdict == "fail"}
        if failed == {"holdout"}:
            return MEANINGS["holdout"]
    outcomes = {probe.outcome for probe in contents.probes.probes} if contents.probes else set()
    if check == "probes" and outcomes - {"caught"} == {"control_red"}:
        return Meaning(
            MEANINGS["probes"].asks,
            "A planted bug could not be tried, because its tests already fail without it.",
            "Make those tests pass on the unchanged agent",
        )
    return meaning_of(contents, check)


def _objection(contents: Report, check: CheckOutcome) -> Objection:
    meaning = _trouble_meaning(contents, check.name)
    if meaning is None:
        how = "failed" if check.verdict == "fail" else "gave no answer"
        return Objection(f"The project's own check “{check.name}” {how}.", check.summary)
    says = meaning.failure if check.verdict == "fail" else f"Not known yet: {meaning.asks}"
    if _is_old(contents, check):
        says = f"At the last gate, which is out of date: {says}"
    return Objection(says, check.summary)


def _is_old(contents: Report, check: CheckOutcome) -> bool:
    """Says whether the outcome comes from a gate that ran on other content."""
    return bool(contents.receipt and "gate" in contents.stale and check in contents.receipt.checks)


def _next(contents: Report, troubles: list[CheckOutcome]) -> str:
    troubles = [check for check in troubles if not _is_old(contents, check)]
    if not troubles:
        is_worse = contents.unsettled or any(each.is_worse for each in contents.later)
        return f"Find out why it went wrong, then run {_GATE}." if is_worse else f"Run {_GATE}."
    first = troubles[0]
    meaning = _trouble_meaning(contents, first.name)
    if first.idle:
        remedy = "Set up the checks that had nothing to work on, or skip them with a reason"
    elif first.verdict != "fail":
        remedy = "Remove what kept the checks from answering"
    else:
        remedy = meaning.remedy if meaning else "Mend what that check lists below"
    return f"{remedy}. Then run {_GATE}."


def _caveats(contents: Report) -> Iterator[str]:
    if skipped := contents.skipped_checks:
        yield f"switched off, with a reason: {listed(skipped, 8)}"
    if contents.waivers:
        yield f"tests were made easier in {count(len(contents.waivers), 'place')}, with a reason"
    rules = contents.fuzzed.invariants if contents.fuzzed and "fuzz" not in contents.stale else ()
    if broken := sum(rule.standing == "broken" for rule in rules):
        yield f"a misbehaving model can break {count(broken, 'rule')}; see Proof"
