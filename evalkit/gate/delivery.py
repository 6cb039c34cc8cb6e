"""The whole of `evalkit gate`: every check in turn, one verdict, and the receipt."""

import shlex
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from evalkit.gate.checks import run_check
from evalkit.gate.receipt import FILE, Outcome, Receipt, content_hash, content_of
from evalkit.gate.workshop import Workshop
from evalkit.model.errors import Problem, Refusals, Refused
from evalkit.model.results import Colour
from evalkit.model.wording import listed, unknown
from evalkit.runner import holdout_log
from evalkit.runner.planning import current_commit
from evalkit.runner.stored import store_report
from evalkit.suite.config import BUILT_IN_CHECKS, Project

_COMMANDS = {
    "cases": "run",
    "holdout": "run --split holdout",
    "baseline": "run",
    "probes": "probe",
    "mutation": "mutate",
    "proof": "probe",
    "evidence": "evidence",
}
_NEED_THE_AGENT = {"cases", "holdout", "baseline", "probes", "mutation", "proof"}
_REPORTS = {
    "probe_report": "probe.json",
    "mutation_report": "mutation.json",
    "evidence_report": "evidence.json",
}


def run_gate(shop: Workshop, only: Sequence[str] = ()) -> Receipt:
    project = shop.project
    every = [*BUILT_IN_CHECKS, *shop.custom]
    names = [name for name in every if name in (only or every)]
    _refuse_bad_setup(shop, every, only, set(names) - set(project.config.gate.skip))
    before = content_of(project)
    checks = [_outcome(shop, name) for name in names]
    after = content_of(project)

    red, doubts = (
        [f"{listed(found)} {words}"] if found else []
        for verdict, words in (("fail", "failed"), ("error", "could not be checked"))
        for found in [[check.name for check in checks if check.verdict == verdict]]
    )
    if all(check.verdict == "skip" for check in checks):
        doubts.append("every check is skipped, so nothing was checked")
    if changed := sorted(name for name in before | after if before.get(name) != after.get(name)):
        advice = "run it again, and have git ignore what the checks write"
        doubts.append(f"the content changed while the gate ran ({listed(changed, 5)}); {advice}")
    colour: Colour = "red" if red else "inconclusive" if doubts else "green"
    receipt = Receipt(
        colour=colour,
        reasons=red + doubts,
        whole=names == every,
        content=content_hash(before),
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        commit=current_commit(project),
        checks=checks,
        runs={split: run.name for split, (run, _) in shop.runs.items()},
    )
    for made, file in _REPORTS.items():
        if made in vars(shop):
            store_report(project, file, getattr(shop, made))
    store_report(project, FILE, receipt)
    return receipt


def skip_problems(project: Project, known: Sequence[str]) -> list[Problem]:
    problems = []
    for name, reason in project.config.gate.skip.items():
        if name not in known or not reason.strip():
            needs_reason = f'skipping {name} needs a reason, as in {name} = "the agent is hosted"'
            message = needs_reason if name in known else unknown("check", name, known)
            problems.append(project.file.problem(("gate", "skip", name), message))
    return problems


def _refuse_bad_setup(shop: Workshop, every: list[str], only: Sequence[str], due: set[str]) -> None:
    with Refusals() as refusals:
        with refusals.collect():
            problems = skip_problems(shop.project, every)
            problems += [
                Problem(None, None, unknown("check", name, every))
                for name in only
                if name not in every
            ]
            if problems:
                raise Refused(problems)
        with refusals.collect():
            if due & _NEED_THE_AGENT and shop.project.config.adapters:
                _ = shop.job, shop.baseline, holdout_log.usage(shop.project, shop.suite)


def _outcome(shop: Workshop, name: str) -> Outcome:
    if reason := shop.project.config.gate.skip.get(name):
        return Outcome(name, "skip", reason)
    started = time.monotonic()
    result = run_check(shop, name)
    summary = result.summary
    if result.verdict == "error" and name in BUILT_IN_CHECKS:
        summary += f'. If it does not apply, say why under [gate.skip]: {name} = "<reason>"'
    command = f"evalkit {_COMMANDS.get(name) or shlex.join(['gate', '--only', name])}"
    seconds = round(time.monotonic() - started, 2)
    return Outcome(name, result.verdict, summary, result.findings, command, seconds)
