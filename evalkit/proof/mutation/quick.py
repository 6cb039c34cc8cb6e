"""Tries a mutant no further than its outcome needs.

Only a confirmed catch, or a crash, cuts the work short. Any other mutant of code that runs gets
every case, in the usual order and from a fresh start, so the same ones survive.
"""

from typing import Literal

from msgspec import Struct

from evalkit.core.trials import Trial
from evalkit.proof.findings import Mutant
from evalkit.proof.mutation.reach import Guide, Reach, trace_reach
from evalkit.proof.sandbox.experiment import Effect, Experimenter
from evalkit.proof.sandbox.running_trials import UnchangedAgent
from evalkit.proof.sandbox.sandbox import Patch
from evalkit.proof.session import ProofSession

Depth = Literal["whole", "exact", "quick"]
"""`exact` stops only at a catch in code, so the score and the prompt map are the whole matrix's."""

_WORTH_TRACING = 4
_SCREENED_SHARE = 4


class Shortcut(Struct, frozen=True):
    depth: Depth = "whole"
    reach: Reach | None = None


def plan_shortcut(session: ProofSession, depth: Depth, mutants: int) -> Shortcut:
    """A rate needs every trial, and a noisy agent's first failure is mostly chance."""
    control, job, rule = session.control, session.job, session.project.config.proof.rule
    is_rated = any(invariant.max_violation_rate is not None for invariant in job.invariants)
    if depth == "whole" or is_rated or not control.is_steady or rule.effort.confirms_all:
        return Shortcut()
    is_traced = job.adapter.type == "python" and mutants >= _WORTH_TRACING
    is_traced &= len(control.cases) > 1 or depth == "quick"
    return Shortcut(
        depth, trace_reach(session.sandbox, control, session.editable) if is_traced else None
    )


class MutantTrier:
    def __init__(self, experimenter: Experimenter, shortcut: Shortcut) -> None:
        self._experimenter, self._depth = experimenter, shortcut.depth
        sandbox, control = experimenter.sandbox, experimenter.control
        reach, self._control = shortcut.reach, control
        self._guide = Guide(reach, control, sandbox.project.root) if reach else None
        stays_up = reach and reach.stands_alone and not sandbox.job.adapter.has_tap
        self._unchanged = UnchangedAgent(sandbox) if stays_up else None

    def close(self) -> None:
        if self._unchanged:
            self._unchanged.close()

    def effect_of(self, mutant: Mutant, patch: Patch) -> Effect:
        if self._depth == "whole" or (self._depth == "exact" and mutant.rule):
            return self._experimenter.try_fault(patch)
        if self._guide and self._guide.is_unreached(mutant):
            return Effect(patch)
        cases = self._control.cases
        likeliest = self._guide.likeliest(mutant) if self._guide and len(cases) > 1 else []
        for tried in filter(None, (likeliest[: len(cases) // _SCREENED_SHARE or 1], cases)):
            # Staying up means one case at a time, so a slow one's cases go the usual way.
            unchanged = self._unchanged if tried is not cases or self._control.is_quick else None
            effect = self._experimenter.try_until(patch, tried, self._settles, unchanged)
            if effect.caught_by or "" in effect.errors:
                return effect
            if effect.by_chance or effect.undecided or effect.diverged:
                break
            if tried is cases or (effect.errors and self._depth == "quick"):
                return effect
        return self._experimenter.try_fault(patch)

    def _settles(self, trial: Trial) -> bool:
        return any(
            (trial.case, failure.assertion) not in self._control.standing
            if failure.verdict == "fail"
            else self._depth == "quick" and failure.code != "diverged"
            for failure in trial.failures
        )
