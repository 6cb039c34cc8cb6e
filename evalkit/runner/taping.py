"""Gives each trial the source of its model's answers, and keeps the folder of tapes up to date."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evalkit.adapters.environment import tap_of
from evalkit.core.cases import Case, Suite
from evalkit.core.errors import Refusals, Refused
from evalkit.core.reasons import Reason, colour_of, red_first
from evalkit.core.results import Results, RunHeader
from evalkit.core.wording import count, listed
from evalkit.runner.job import Job
from evalkit.suite.config import Project
from evalkit.system.files import writing
from evalkit.tapes.modes import FOLDER, WITHOUT_SKILLS, Taping, tapes_in
from evalkit.tapes.source import Source

if TYPE_CHECKING:
    from evalkit.tapes.files import TapedCall


_DONE = {
    "replay": f"replayed from {FOLDER}/",
    "update": f"replayed from {FOLDER}/, and live where it has no answer",
    "record": f"live, and recorded in {FOLDER}/ for you to commit",
}
_unkept: set[tuple[str, int]] = set()
"""The trials whose recording was begun and not kept. An older one may still be on their tape."""


def require_readable(tape: Taping, cases: Iterable[Case]) -> None:
    """Refuses a damaged tape before any call is paid for."""
    if tape.mode == "off":
        return
    from evalkit.tapes.files import file_name, read_tape

    with Refusals() as refusals:
        for case in cases:
            with refusals.collect():
                read_tape(tape.folder / file_name(case.id))


def drop_unused(project: Project, suite: Suite, job: Job) -> None:
    """Removes the recordings that a whole run did not use, but for other adapters' own."""
    from evalkit.tapes.files import OUTSIDE_TRIALS, TapedTrial, change_tape, file_name, read_tape

    trials = {case.id: case.k for case in suite.cases if case.split == "dev"} | {OUTSIDE_TRIALS: 1}
    cases = {file_name(case): case for case in trials}
    adapters = {job.adapter.name, *project.config.adapters}
    adapters |= {name + WITHOUT_SKILLS for name in adapters}

    def used(k: int, tape: list[TapedTrial]) -> list[TapedTrial]:
        return [
            r for r in tape if r.adapter in adapters and r.trial <= k and (job.judge or not r.judge)
        ]

    for path in tapes_in(project.root):
        if (case := cases.get(path.name)) is not None:
            change_tape(job.tape.folder, case, partial(used, trials[case]))
            continue
        with suppress(Refused), writing(path):
            read_tape(path)  # one of a newer format stays as it is
            path.unlink(missing_ok=True)


def drop_held_out(suite: Suite, job: Job) -> None:
    """Removes the tapes of cases that have moved to holdout."""
    from evalkit.tapes.files import file_name

    for case in suite.cases:
        if case.split == "holdout":
            with writing(path := job.tape.folder / file_name(case.id)):
                path.unlink(missing_ok=True)


def with_unrecorded(job: Job, results: Results) -> Results:
    """Adds a note that names the cases whose trials were not all recorded."""
    if not job.tape.writes or not job.adapter.can_be_taped or results.unfinished:
        return results
    from evalkit.tapes.files import file_name, read_tape

    def is_missing(case: str, trials: int) -> bool:
        held = {each.place for each in read_tape(job.tape.folder / file_name(case))}
        return any(
            (case, n) in _unkept or (job.adapter.name, n + 1, False) not in held
            for n in range(trials)
        )

    dev = (
        case
        for case in results.cases
        if case.planned.case.split == "dev" and not case.planned.case.is_scripted
    )
    if not (missing := [case.id for case in dev if is_missing(case.id, case.planned.trials)]):
        return results
    why = "a trial broke off, or a request got no whole reply or failed for the moment"
    note = f"{count(len(missing), 'case')} not recorded ({listed(missing, 5)}): {why}"
    is_none = len(missing) == sum(case.planned.case.split == "dev" for case in results.cases)
    notes = [n.replace(_DONE["record"], "live") if is_none else n for n in results.tape_notes]
    return replace(results, tape_notes=(*notes, note))


def with_tape_notes(header: RunHeader, results: Results) -> Results:
    if header.tape == "off":
        return results
    whose = "the model's" if header.is_agent_taped else "only the judge's"
    notes = [f"{whose} replies were {_DONE[header.tape]}"] if "dev" in results.splits else []
    reasons = results.reasons
    if "holdout" in results.splits and results.splits["holdout"].scored:
        if header.tape == "replay" and header.is_tape_named:
            if results.splits["holdout"].errored:  # scripted cases need no tape
                reasons = red_first([*reasons, Reason.of("holdout_untaped")])
        else:
            notes.append("holdout ran live, since it is never taped")
    return replace(results, colour=colour_of(reasons), reasons=reasons, tape_notes=tuple(notes))


def source_for(job: Job, case: Case, number: int) -> Source:
    """Returns a trial's source. A proof runs more than `k` trials, which take the tapes in turn."""
    if case.is_scripted:
        from evalkit.tap.scripts import ScriptedModel

        return ScriptedModel(case)
    return _without_tape(job) if case.split == "holdout" else _taped(job, case, number % case.k)


def source_for_judge(job: Job, case: Case | None, number: int) -> Source:
    """Returns the judge's source. `case` is None for a question outside any trial."""
    if case is None or case.split == "holdout":
        return _without_tape(job)
    return _taped(job, case, number % case.k, judge=True)


def source_outside_trials(job: Job) -> Source:
    """Returns the source for requests that belong to no trial, such as those of an import.

    Each process that imports the agent may repeat them.
    """
    return _taped(job, None, 0)


def _without_tape(job: Job) -> Source:
    """Returns the source for what is never taped. A replay must still call no model."""
    if job.tape.mode != "replay":
        return Source()
    from evalkit.tapes.replay import Replayer

    return Replayer((), advice="use `--tape off`")


def recorded_for(
    job: Job, case: str, number: int, *, judge: bool = False
) -> list["TapedCall"] | None:
    """Returns a trial's calls on tape. An adapter that has none may have been renamed."""
    from evalkit.tapes.files import file_name, read_tape

    tape = read_tape(job.tape.folder / file_name(case))
    own = [each for each in tape if each.adapter == job.adapter.name]
    own = own or [each for each in tape if each.adapter not in job.tape.adapters]
    return next((r.calls for r in own if (r.trial, r.judge) == (number + 1, judge)), None)


def lender(job: Job) -> Callable[[str], Iterator["TapedCall"]]:
    """Returns a function that yields all recorded calls, the given case's first."""
    from evalkit.tapes.files import file_name, read_tape

    @cache
    def calls_in(path: Path) -> list["TapedCall"]:
        return [call for trial in read_tape(path) for call in trial.calls]

    def recorded(case: str) -> Iterator["TapedCall"]:
        paths = tapes_in(Path(job.tape.root or job.root))
        for path in sorted(paths, key=lambda path: path.name != file_name(case)):
            yield from calls_in(path)

    return recorded


def ignored_by(job: Job) -> Sequence[str]:
    tap = tap_of(job.adapter.settings)
    return tap.ignore if tap else ()


def _taped(job: Job, of: Case | None, number: int, *, judge: bool = False) -> Source:
    tape = job.tape
    if not tape.reads and not tape.writes:
        return Source()
    from evalkit.tapes.files import OUTSIDE_TRIALS, TapedTrial, change_tape, file_name
    from evalkit.tapes.replay import Recorder, Replayer
    from evalkit.tapes.varying import Varying

    case, repeats = of.id if of else OUTSIDE_TRIALS, of is None
    varying = Varying((tape.root, job.root, job.variant.root), repr((of, job.invariants)))
    recorded = (recorded_for(job, case, number, judge=judge) if tape.reads else None) or []
    if tape.mode == "replay":
        name = f"{FOLDER}/{file_name(case)} (trial {number + 1})"
        return Replayer(recorded, ignored_by(job), name, repeats=repeats, varying=varying)

    if not judge:
        _unkept.add((case, number))

    def keep(calls: list["TapedCall"], unused: list["TapedCall"]) -> None:
        if not judge:
            _unkept.discard((case, number))
        if not tape.writes:
            return
        calls = calls if tape.drops_unused else calls + unused
        new = TapedTrial(adapter=job.adapter.name, trial=number + 1, judge=judge, calls=calls)
        # An agent's empty recording shows that the trial was run, and needed no model.
        added = [new] if calls or not (judge or repeats) else []
        if added or tape.folder.is_dir():
            change_tape(
                tape.folder, case, lambda old: [r for r in old if r.place != new.place] + added
            )

    return Recorder(keep, recorded, ignored_by(job), repeats=repeats, varying=varying)
