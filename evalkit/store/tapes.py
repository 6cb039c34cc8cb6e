"""What a run does with tapes: which mode it has, what it says of them, and what it drops."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from evalkit.adapters.base import AdapterSpec
from evalkit.adapters.registry import adapter_class
from evalkit.model.case import Case, Suite
from evalkit.model.errors import Problem, Refusals, Refused
from evalkit.model.reasons import Reason, colour_of, red_first
from evalkit.model.results import Results
from evalkit.model.run import RunHeader
from evalkit.model.taping import FOLDER, TapeMode, Taping, tapes_in
from evalkit.model.wording import count, listed
from evalkit.runner.execute import Job
from evalkit.suite.config import Project
from evalkit.system.writing import writing

_DONE = {
    "replay": f"replayed from {FOLDER}/",
    "update": f"replayed from {FOLDER}/, and live where it has no answer",
    "record": f"live, and recorded in {FOLDER}/ for you to commit",
}


def may_replay(project: Project, asked: TapeMode | None) -> bool:
    """Known before the adapter is, whose key may then be missing."""
    return asked == "replay" or (asked is None and (project.root / FOLDER).is_dir())


def with_tape(project: Project, job: Job, asked: TapeMode | None) -> Job:
    """The job only reads tapes. A folder that holds none may be one of the user's own."""
    can_tape = is_taped(job.adapter) or job.judge is not None or job.user is not None
    if asked not in (None, "off") and not can_tape:
        advice = "set tap = true, on an adapter that starts the agent"
        message = f"adapter {job.adapter.name} has no model traffic to tape; {advice}"
        raise Refused([Problem(job.adapter.file, job.adapter.line, message)])
    mode = asked
    if mode is None:
        is_meant = _has_tap(job.adapter) or bool(tapes_in(project.root))
        mode = "replay" if can_tape and is_meant and may_replay(project, None) else "off"
    if mode == "off":
        return live(job)
    # A reply from the cache would be missing from the tape.
    job = replace(
        job,
        tape=Taping(
            mode, str(project.root), asked is not None, adapters=tuple(project.config.adapters)
        ),
        cache=None,
    )
    return _keyless(job, mode == "replay")


def live(job: Job) -> Job:
    return _keyless(replace(job, tape=Taping()), False)


def is_taped(adapter: AdapterSpec) -> bool:
    return _has_tap(adapter) or adapter_class(adapter.type).is_model


def require_readable(tape: Taping, cases: Iterable[Case]) -> None:
    """A damaged tape is refused before any call is paid for."""
    if tape.mode == "off":
        return
    from evalkit.adapters.tap.tape_files import file_name, read_tape

    with Refusals() as refusals:
        for case in cases:
            with refusals.collect():
                read_tape(tape.folder / file_name(case.id))


def drop_unused(project: Project, suite: Suite, job: Job) -> None:
    """After a whole run. Another adapter's recordings stay for as long as it is configured."""
    from evalkit.adapters.tap.tape_files import (
        OUTSIDE_TRIALS,
        Recording,
        change_tape,
        file_name,
        read_tape,
    )

    trials = {case.id: case.k for case in suite.cases if case.split == "dev"} | {OUTSIDE_TRIALS: 1}
    cases = {file_name(case): case for case in trials}
    adapters = {job.adapter.name, *project.config.adapters}

    def used(k: int, tape: list[Recording]) -> list[Recording]:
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


def with_unrecorded(job: Job, results: Results) -> Results:
    """Names the cases that a replay would miss."""
    if not job.tape.writes or not is_taped(job.adapter) or results.unfinished:
        return results
    from evalkit.adapters.tap.tape_files import file_name, read_tape

    def is_missing(case: str, trials: int) -> bool:
        held = {each.place for each in read_tape(job.tape.folder / file_name(case))}
        return any((job.adapter.name, n + 1, False) not in held for n in range(trials))

    dev = (
        case
        for case in results.cases
        if case.planned.case.split == "dev" and not case.planned.case.is_scripted
    )
    if not (missing := [case.id for case in dev if is_missing(case.id, case.planned.trials)]):
        return results
    why = "a trial broke off, or a request got no whole reply"
    note = f"{count(len(missing), 'case')} not recorded ({listed(missing, 5)}): {why}"
    return replace(results, tape_notes=(*results.tape_notes, note))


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


def _has_tap(adapter: AdapterSpec) -> bool:
    return adapter.settings.get("tap", False) is not False


def _keyless(job: Job, is_keyless: bool) -> Job:
    judge = job.judge and replace(job.judge, is_keyless=is_keyless)
    user = job.user and replace(job.user, is_keyless=is_keyless)
    return replace(job, adapter=replace(job.adapter, is_keyless=is_keyless), judge=judge, user=user)
