"""Where a trial's answers from a model come from: the model, a tape, or both."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from evalkit.adapters.registry import settings_of
from evalkit.adapters.tap.settings import tap_of
from evalkit.adapters.tap.source import Source
from evalkit.model.case import Case
from evalkit.model.taping import FOLDER
from evalkit.runner.job import Job

if TYPE_CHECKING:
    from evalkit.adapters.tap.tape_calls import Call


def source_for(job: Job, case: Case, number: int) -> Source:
    """A proof runs more than `k` trials, which take the recordings in turn."""
    if case.is_scripted:
        from evalkit.adapters.tap.scripted import ScriptedModel

        return ScriptedModel(case)
    return _without_tape(job) if case.split == "holdout" else _taped(job, case.id, number % case.k)


def source_for_judge(job: Job, case: Case | None, number: int) -> Source:
    """`case` is None for a question that belongs to no trial, as in tampering."""
    if case is None or case.split == "holdout":
        return _without_tape(job)
    return _taped(job, case.id, number % case.k, judge=True)


def source_outside_trials(job: Job) -> Source:
    """For requests that belong to no trial, such as those of the agent's import. Each process
    that imports the agent may repeat them. It is finished when the adapter has stopped.
    """
    return _taped(job, None, 0)


def _without_tape(job: Job) -> Source:
    """For what no tape can hold. A replay must not send it upstream."""
    if job.tape.mode != "replay":
        return Source()
    from evalkit.adapters.tap.tape import Replayer

    return Replayer((), advice="use `--tape off`")


def recorded_for(job: Job, case: str, number: int, *, judge: bool = False) -> list["Call"] | None:
    """A trial's calls on tape. An adapter that has none may have been renamed."""
    from evalkit.adapters.tap.tape_files import file_name, read_tape

    tape = read_tape(job.tape.folder / file_name(case))
    own = [each for each in tape if each.adapter == job.adapter.name]
    own = own or [each for each in tape if each.adapter not in job.tape.adapters]
    return next((r.calls for r in own if (r.trial, r.judge) == (number + 1, judge)), None)


def ignored_by(job: Job) -> Sequence[str]:
    tap = tap_of(settings_of(job.adapter))
    return tap.ignore if tap else ()


def _taped(job: Job, case_id: str | None, number: int, *, judge: bool = False) -> Source:
    tape = job.tape
    if not tape.reads and not tape.writes:
        return Source()
    from evalkit.adapters.tap.tape import Recorder, Replayer
    from evalkit.adapters.tap.tape_files import OUTSIDE_TRIALS, Recording, change_tape, file_name

    case, repeats = case_id or OUTSIDE_TRIALS, case_id is None
    recorded = (recorded_for(job, case, number, judge=judge) if tape.reads else None) or []
    if tape.mode == "replay":
        name = f"{FOLDER}/{file_name(case)} (trial {number + 1})"
        return Replayer(recorded, ignored_by(job), name, repeats=repeats)

    def keep(calls: list["Call"], unused: list["Call"]) -> None:
        if not tape.writes:
            return
        calls = calls if tape.drops_unused else calls + unused
        new = Recording(adapter=job.adapter.name, trial=number + 1, judge=judge, calls=calls)
        # An agent's empty recording shows that the trial was run, and needed no model.
        added = [new] if calls or not (judge or repeats) else []
        if added or tape.folder.is_dir():
            change_tape(
                tape.folder, case, lambda old: [r for r in old if r.place != new.place] + added
            )

    return Recorder(keep, recorded, ignored_by(job), repeats=repeats)
