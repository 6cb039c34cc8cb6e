"""Holds the model still for a proof: its replies come from the tape, or else from the control."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from evalkit.core.cases import Case
from evalkit.core.trials import Bill, Trial
from evalkit.proof.sandbox.sandbox import Patch, Sandbox
from evalkit.runner.job import Job
from evalkit.runner.taping import recorded_for
from evalkit.tapes.modes import FOLDER, Taping

_TRIES_TO_PASS = 3


class Replies(Struct, frozen=True):
    """`numbers` gives each case the recording on which it passes. `tape` replaces the job's."""

    numbers: dict[str, int]
    tape: Taping | None = None

    def applied_to(self, job: Job) -> Job:
        return replace(job, tape=self.tape, cache=None) if self.tape else job


class Estimate(Struct, frozen=True):
    """`cost` is in US dollars, and None if a model has no known price."""

    calls: int
    cost: float | None


def can_reuse(job: Job) -> bool:
    """A cluster's workers could not read what the control records here."""
    has_tap = bool(job.adapter.has_tap)
    return job.tape.mode == "replay" or ((has_tap or job.tape.reads) and not job.scheduler)


def gather_replies(
    sandbox: Sandbox, cases: Sequence[Case], folder: Path
) -> tuple[Replies, list[Trial]]:
    """Also the trials of the cases that never passed. What is recorded goes into `folder`."""
    job, tape = sandbox.job, None
    if job.tape.mode != "replay":
        if job.tape.reads and job.tape.folder.is_dir():
            shutil.copytree(job.tape.folder, folder / FOLDER)
        tape = Taping("replay", str(folder))
        job = replace(
            job, tape=replace(tape, mode="update", writes=True, drops_unused=True), cache=None
        )
    numbers: dict[str, int] = {}
    failed: dict[str, Trial] = {}
    for number in range(max(_TRIES_TO_PASS, *(case.k for case in cases))):
        tries = 0 if tape is None else _TRIES_TO_PASS
        waiting = [c for c in cases if c.id not in numbers and number < max(c.k, tries)]
        with sandbox.planted(Patch()) as variant:
            for trial in sandbox.run(replace(job, variant=variant), [(c, number) for c in waiting]):
                if trial.verdict == "pass":
                    numbers[trial.case] = number
                else:
                    failed.setdefault(trial.case, trial)
        if len(numbers) == len(cases):
            break
        if tape:
            job = replace(job, tape=replace(job.tape, mode="record"))
    return Replies(numbers, tape), [trial for name, trial in failed.items() if name not in numbers]


def live_price(job: Job, replies: Replies, cases: Sequence[Case], conversations: int) -> Estimate:
    """What so many conversations would cost, going by the recorded ones."""
    from evalkit.providers.prices import bill_for
    from evalkit.tap.traffic import TappedRequest

    job, bill, calls = replies.applied_to(job), Bill(), 0
    for case in cases:
        for judge in (False, True):
            for call in (
                recorded_for(job, case.id, replies.numbers[case.id] % case.k, judge=judge) or ()
            ):
                reading = TappedRequest(
                    call.request.to.split()[-1], json.dumps(call.request.body).encode()
                )
                reading.feed(call.response.body())
                reading.finish(call.response.status, call.response.type)
                bill += bill_for(reading.model, reading.usage, is_replayed=False)
                calls += 1
    share = conversations / max(1, len(cases))
    return Estimate(round(calls * share), None if bill.unpriced else round(bill.cost * share, 4))
