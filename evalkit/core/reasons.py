"""Why a result is not green. Logic states a code and facts, and only this table has the words.

The table is here, below `reporting`, because receipts and reports store the words.
"""

from collections.abc import Iterable, Sequence
from string import Formatter
from typing import Any, Literal

from msgspec import Struct

from evalkit.core.wording import count

Colour = Literal["green", "red", "inconclusive"]

# `{n:#case}` is "1 case" or "2 cases". Outside programs rely on the codes: change none.
_RED = {
    "cases_failed": "{failed:,} of {scored:#{split} case} failed",
    "pass_rate_low": "{failed:,} of {scored:#{split} case} failed, "
    "so the pass rate is under min_pass_rate {needed:g}",
    "invariant_violated": "invariant {id} was violated in {violated:,} of {checked:#check}",
    "violation_rate_high": "invariant {id} was violated in {violated:,} of {checked:#check}, "
    "over its max_violation_rate of {allowed:g}",
    "regressed": "{n:#{split} case} regressed{names}",
    "flaky_regressed": "{n:#{split} case} regressed{names} (some of these are known to be flaky; "
    'for a noisy agent set rule = "confirmed" or rule = "significant" under [baseline])',
    "significant_drop": "{n:#{split} case} regressed{names} and {fixed:,} fixed: "
    "a significant drop (p = {p:.3g}, alpha {alpha:g})",
    "confirmed_drop": "{n:#{split} case} regressed: "
    "{name} failed {failed} of {trials} fresh trials",
    "hollow": "{n:#case} hollow",
    "unproven": "{n:#assertion} unproven",
    "not_caught": "{n:#probe} not caught",
    "score_low": "the score of {score:.3f} is under min_score {needed:g}",
    "invariant_broken": "{id} is broken",
    "agent_crashes": "the agent crashes",
    "checks_failed": "{n:#check} failed: {names}",
    "no_receipt": "there is no receipt: no gate has run here, or the last one did not finish",
    "receipt_unreadable": "{problem}",
    "receipt_partial": "the last gate ran only some of the checks",
    "receipt_not_green": "the last gate was {colour}: {reasons}",
    "receipt_outdated": "the content changed since the gate passed, at {finished}",
    "receipt_other_environment": "a .env file, a variable or a package changed since the gate",
    "receipt_waived": "the last gate rests on waivers, which do not count here: {names}",
    "receipt_other_base": "the last gate was not held against {ref}",
    "receipt_unfounded": "the receipt says green, but its checks do not bear that out",
}
_INCONCLUSIVE = {
    "trials_unfinished": "{n:#trial} did not finish",
    "holdout_untaped": "holdout is never taped, so a replay cannot run it; run it with --tape off",
    "empty_shard": "this shard holds no case; `evalkit merge` needs it all the same",
    "all_cases_skipped": "every {split} case is skipped, so nothing was checked",
    "cases_errored": "{errored:,} of {scored:#{split} case} could not be checked",
    "recordings_errored": "{errored:,} of {total:#conversation} could not be checked",
    "no_recordings": "the files hold no conversation",
    "nothing_triggered": "no invariant was triggered, so nothing was checked",
    "no_control": "no dev case passes on an unchanged copy, so nothing can be proved; "
    "see `evalkit run`",
    "judge_not_green": "{names} must pass every time on an unchanged copy, or a red proves nothing",
    "none_caught_by_checks": "no mutant was caught, so nothing shows that the tests can fail",
    "probing_stopped": "{cause} before all was checked",
    "decoys_crash": "decoys judge no case, because the Python assertions crash",
    "decoys_idle": "decoys judge no case: each is skipped, excused or invariants_only",
    "no_probes": "there are no probes; write one in {folder}/",
    "probes_undecided": "the trials could not decide on {n:#probe}",
    "probes_diverged": "{n:#probe} diverged from the model's recorded replies",
    "mutants_undecided": "the trials could not decide on {n:#mutant}, and min_score hangs on that",
    "no_mutants": "there is nothing to mutate in {where}",
    "mutation_stopped": "{cause} with {left:#mutant} to go; the same command goes on from here",
    "mutation_unaffordable": "{cause} with {left:#mutant} to go; "
    "raise it: the control and one mutant take {needed:,} conversations or more",
    "none_caught": "no mutant was caught, so nothing shows that the cases can fail",
    "empty_shards": "the shards hold no mutant",
    "shards_unfinished": "{n:#mutant} did not run; finish the shards, and merge again",
    "fuzzing_stopped": "{cause} after {n:#conversation}",
    "model_never_asked": "the agent never asked the fuzzed model; see that it goes through the tap",
    "tool_never_succeeded": "no call of {names} succeeded; add a dev case or script that gets "
    "there, or give a reason in skip_tools under [fuzz]",
    "outcome_unknown": "a call of {names} ended in an exception, perhaps after it took effect; "
    "catch it, or match it with the adapter's error_when if it is a refusal",
    "not_confirmed": "{id} failed, but that was not confirmed",
    "conversations_errored": "{n:#conversation} could not be checked",
    "checks_errored": "{n:#check} gave no verdict: {names}",
    "resumable": "{cause}: finish with `{command}`",
    "findings_unsaved": "{file} could not be written ({cause})",
    "compared_run_errored": "{errored:,} of {scored:#{split} case} errored in {run}",
    "drop_unconfirmed": "{n:#{split} case} flipped, and no fresh trials say whether by chance; "
    "`evalkit run` tries them again",
    "nothing_compared": "no unchanged case has a verdict in both runs",
    "all_checks_skipped": "every check is skipped, so nothing was checked",
    "content_changed": "the content changed while the gate ran ({names}); "
    "run it again, and have git ignore what the checks write",
}


class _Wording(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        is_noun = format_spec.startswith("#")
        return count(value, format_spec[1:]) if is_noun else format(value, format_spec)


class Reason(str):
    """One reason why a result is not green. The text is for people; logic reads its `code`."""

    code: str

    @classmethod
    def of(cls, code: str, /, **facts: object) -> "Reason":
        reason = cls(_Wording().format(_RED.get(code) or _INCONCLUSIVE[code], **facts))
        reason.code = code
        return reason


def colour_of(reasons: Iterable[Reason]) -> Colour:
    codes = {reason.code for reason in reasons}
    return "red" if codes & _RED.keys() else "inconclusive" if codes else "green"


def red_first(reasons: Iterable[Reason]) -> list[Reason]:
    return sorted(reasons, key=lambda reason: reason.code not in _RED)


def as_data(reasons: Sequence[Reason]) -> dict[str, list[str]]:
    """Returns the reasons and their codes as two lists in the same order, for JSON."""
    return {"reasons": [*map(str, reasons)], "reason_codes": [each.code for each in reasons]}


class Concluded(Struct, kw_only=True):
    """A result that is stored with its colour and the reasons for it."""

    colour: Colour = "inconclusive"
    reasons: list[str] = []
    reason_codes: list[str] = []
    sandbox: str = ""
    """Says why the sandbox was off, or nothing if it was not."""

    def conclude(self, reasons: Iterable[Reason]) -> None:
        ordered = red_first(reasons)
        self.colour = colour_of(ordered)
        self.reasons, self.reason_codes = as_data(ordered).values()

    def add(self, reason: Reason) -> None:
        """Adds one more reason, and leaves the colour as it is."""
        self.reasons.append(str(reason))
        self.reason_codes.append(reason.code)
