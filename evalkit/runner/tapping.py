"""A job under the tap, and the rule for an agent that may have gone round it.

A trial without a request made no tool call, provided that the agent does use the tap. Only
another trial's request shows that, so until one comes, what the tap fills in is not observed.
"""

import dataclasses
from collections.abc import Callable
from weakref import WeakSet

from msgspec.structs import replace

from evalkit.adapters.base import Budget, Context, Conversation
from evalkit.adapters.registry import settings_of
from evalkit.adapters.tap.proxy import Tap
from evalkit.model.trial import GONE_ROUND, Trial
from evalkit.runner.conversation import Transcript
from evalkit.runner.job import Job
from evalkit.runner.sources import source_outside_trials

_WITH_TRAFFIC: WeakSet[Budget] = WeakSet()
"""A run may be several jobs, such as one for each split. What they share is their budget."""


class Tapping:
    def __init__(self, job: Job, context: Context, budget: Budget) -> None:
        self._job, self._budget = job, budget
        outside = Conversation("", 0, None, lambda name, args: {}, budget)
        self.tap = Tap(
            settings_of(job.adapter),
            context,
            outside,
            source_outside_trials(job),
            is_keyless=job.adapter.is_keyless,
        )
        self.context = dataclasses.replace(context, tap=self.tap)

    def grade(self, transcript: Transcript, grade: Callable[[Transcript], Trial]) -> Trial:
        if not self.is_in_doubt(transcript):
            return grade(transcript)
        trial = grade(replace(transcript, exchanges=transcript.unfilled or ()))
        failures = tuple(
            replace(each, message=f"{each.message}\n{GONE_ROUND}")
            if each.code == "not_observed"
            else each
            for each in trial.failures
        )
        return replace(trial, failures=failures, is_untapped=True)

    def close(self) -> None:
        if self.tap.has_traffic:
            _WITH_TRAFFIC.add(self._budget)
        self.tap.close()

    @property
    def has_traffic(self) -> bool:
        return self.tap.has_traffic or self._job.trusts_tap or self._budget in _WITH_TRAFFIC

    def is_in_doubt(self, transcript: Transcript) -> bool:
        return transcript.unfilled is not None and not self.has_traffic
