"""Writes a mutant out as a probe, so that it is tried on every run from then on."""

from evalkit.core.errors import Refused
from evalkit.core.formats import FORMAT
from evalkit.core.reasons import Reason
from evalkit.core.wording import clip, unknown
from evalkit.proof.findings import GATE_PREFIX, Mutant, MutantResult
from evalkit.proof.mutation.against import JudgingChecks
from evalkit.proof.mutation.report import available_mutants
from evalkit.proof.mutation.running import run_mutant
from evalkit.proof.sandbox.experiment import Experimenter
from evalkit.proof.session import ProofSession
from evalkit.syntax.yaml_writing import yaml_block
from evalkit.system.files import write_whole

_CASES_NAMED = 3


def promote(session: ProofSession, name: str) -> tuple[str, MutantResult]:
    """The new file's name, and what the mutant does today."""
    mutants = {mutant.id: mutant for mutant in available_mutants(session, None)}
    mutant = mutants.get(name.removeprefix("mutant:"))
    if mutant is None:
        raise Refused(f"{unknown('mutant', name, mutants)} (`evalkit mutate` lists them)")
    path = session.project.root / session.project.config.probes / f"{mutant.id}.yaml"
    if path.exists():
        raise Refused.at(session.project.name_of(path), 1, "this mutant is a probe already")
    judges = JudgingChecks(session)
    if red := judges.left_out():
        raise Refused.at(red[0].file, red[0].line, red[0].message)
    if judges.has_cases and not session.control.cases:
        raise Refused(str(Reason.of("no_control")))
    by_cases = (run_mutant(Experimenter(session.sandbox, session.control), m) for m in [mutant])
    [result] = judges.judged([mutant], by_cases if judges.has_cases else None)
    invariants = [each.id for each in session.suite.invariants if each.id in result.failed]
    # A survivor names the case in which it shows: that probe is red until the case notices.
    cases = [each for each in result.failed if not each.startswith(GATE_PREFIX)]
    breaks = (invariants or cases[:_CASES_NAMED]) + judges.aims_of(result)
    breaks = breaks or [change.case for change in result.changes[:1]]
    if not breaks:
        message = f"{mutant.id} is {result.outcome}, so no case or invariant could catch it"
        raise Refused.at(mutant.file, mutant.line, message)
    find, replacement = _unique_edit(
        mutant, (session.project.root / mutant.file).read_bytes().decode()
    )
    change = f"{mutant.original.strip()!r} becomes {mutant.replacement.strip()!r}"
    probe = {
        "id": mutant.id,
        "says": clip(f"In {mutant.file}, {change}."),
        "edits": [{"file": mutant.file, "find": find, "replace": replacement}],
        "breaks": breaks,
    }
    text = yaml_block([probe])
    write_whole(path, f"# format: {FORMAT}\n{text}".encode())
    return session.project.name_of(path), result


def _unique_edit(mutant: Mutant, text: str) -> tuple[str, str]:
    """The mutant's whole lines, with as many of their neighbours as make them occur once."""
    after = mutant.start + len(mutant.original)
    start, end = mutant.start, after
    while True:
        start = text.rfind("\n", 0, start) + 1
        end = found if (found := text.find("\n", end)) >= 0 else len(text)
        find = text[start:end]
        if find and text.find(find) == text.rfind(find):
            return find, text[start : mutant.start] + mutant.replacement + text[after:end]
        start, end = max(start - 1, 0), end + 1
