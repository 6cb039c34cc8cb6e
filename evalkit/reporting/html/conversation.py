"""One case's conversations, as the data that conversation.js draws.

A text is sent as pieces, already cut at its highlights, since JavaScript counts characters
differently. A piece is a string, or [kind, string] with the kind "wanted", "banned" or "cut".
"""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from evalkit.assertions.difference import MISSING
from evalkit.assertions.registry import kind_named
from evalkit.assertions.text import matcher_of, spans
from evalkit.model import secrets
from evalkit.model.case import Assertion
from evalkit.model.observation import Observation
from evalkit.model.results import CaseResult
from evalkit.model.trial import AGENT, Failure, Trial
from evalkit.model.wording import as_text, clip, count, show
from evalkit.proof.sandbox.behaviour import divergences, dotted
from evalkit.reporting.contents import ReportContents
from evalkit.reporting.html.setting import describe_script, describe_user
from evalkit.reporting.rerunning import rerun_words
from evalkit.reporting.summary import duration
from evalkit.reporting.terminal.screen import visible
from evalkit.runner.locating import turn_at_fault
from evalkit.store.tapes import may_replay

Pieces = list[str | tuple[str, str]]
Highlight = tuple[str, Any]
"""A kind of piece, and the text matcher that finds it."""

_MOST_TRIALS = 10
_MOST_MARKS = 50
_CHARACTERS_PER_ITEM, _CHARACTERS_PER_TRIAL = 25, 400


def label(text: str, limit: int = 300) -> str:
    return visible(clip(text, limit))


def without_empty(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def pieces(value: Any, length: int, highlights: Sequence[Highlight] = ()) -> Pieces:
    """A long text keeps its start, or else the part around the first banned match."""
    text, start = secrets.hide(as_text(value)), 0
    if len(text) > length:
        banned = (spans(matcher, text, 1) for kind, matcher in highlights if kind == "banned")
        first, end = min((span for found in banned for span in found), default=(0, 0))
        start = max(0, first - length // 3) if end > length else 0
    part = text[start : start + length]
    marks = sorted(
        (begin, kind, end)
        for kind, matcher in highlights
        for begin, end in spans(matcher, part, _MOST_MARKS)
    )
    found: Pieces = [("cut", _left_out(start, "character"))] if start else []
    done = 0
    for begin, kind, end in marks:
        if end > (begin := max(begin, done)):
            found += [_plain(part[done:begin]), (kind, _plain(part[begin:end]))]
            done = end
    found.append(_plain(part[done:]))
    if rest := len(text) - start - len(part):
        found.append(("cut", _left_out(rest, "character")))
    return [piece for piece in found if piece]


def _plain(text: str) -> str:
    return visible(text.replace("\r\n", "\n"))


def _left_out(number: int, noun: str) -> str:
    return f"{count(number, noun)} left out"


class Conversations:
    def __init__(
        self, contents: ReportContents, result: CaseResult, trouble: Failure | None
    ) -> None:
        self._result, self._case = result, result.planned.case
        self._header, self._trouble = contents.runs[self._case.split].header, trouble
        tallies = contents.results.invariants if contents.results else ()
        self._broken = {each.invariant.id for each in tallies if each.broken}
        self._project = contents.project
        self._invariants = {invariant.id: invariant for invariant in self._header.invariants}
        worst_first = sorted(
            enumerate(result.outcomes, 1),
            key=lambda pair: (
                trouble not in (*pair[1].failures, *pair[1].tolerated),
                pair[1].verdict == "pass",
            ),
        )
        self._trials = [
            (number, trial)
            for number, outcome in worst_first[:_MOST_TRIALS]
            if (trial := contents.trial(result, outcome))
        ]

    def troubled_turn(self) -> int | None:
        trouble = self._trouble
        return self._turn_of(self._trials[0][1], trouble) if trouble and self._trials else None

    def _turn_of(self, trial: Trial, failure: Failure) -> int | None:
        return turn_at_fault(self._case, self._header.invariants, trial, failure)

    def _command(self) -> str:
        header, adapters = self._header, self._project.config.adapters
        is_one_of_many = header.adapter in adapters and len(adapters) > 1
        words = ["--adapter", header.adapter] if is_one_of_many else []
        is_off = header.tape == "off" and may_replay(self._project, None)
        words += rerun_words(self._case, header, avoids_tapes=is_off)
        return visible(shlex.join(["evalkit", "run", *words]))

    def clipped_to(self, length: int) -> dict[str, Any]:
        """`length` bounds each text, and with it each list."""
        case, trials = self._case, self._trials[: max(1, length // _CHARACTERS_PER_TRIAL)]
        stored = sum(outcome.position is not None for outcome in self._result.outcomes)
        about = without_empty(
            origin=case.origin.strip(),
            given="" if case.given is None else as_text(case.given),
            **(describe_user(case.user) if case.user else {}),
            script=describe_script(case.model),
        )
        return without_empty(
            place=label(f"{case.file}:{case.line}"),
            about={name: pieces(text, length) for name, text in about.items()},
            command=(self._trouble or self._result.flaky) and self._command(),
            trials=[self._trial(number, trial, length) for number, trial in trials],
            note=_left_out(stored - len(trials), "trial") if stored > len(trials) else "",
        )

    def _trial(self, number: int, trial: Trial, length: int) -> dict[str, Any]:
        failures = [*trial.failures, *trial.tolerated]
        failed = {(each.assertion, each.turn) for each in failures if each.verdict == "fail"}
        turns = []
        before: Any = {}
        for turn, exchange in enumerate(trial.exchanges, 1):
            seen = exchange.observation
            on_text, on_prompts = (
                list(self._highlights(field, turn, failed)) for field in ("text", "prompts")
            )
            turns.append(
                without_empty(
                    input=pieces(exchange.input, length),
                    script=self._script(turn, length),
                    reply=pieces(seen.get("text", ""), length, on_text),
                    took=duration(exchange.seconds),
                    **_observed(seen, before, length, on_prompts),
                )
            )
            before = seen.get("state", before)
        fault = trial.fault
        if not turns or (fault and fault.turn > len(turns) and fault.cause != "user"):
            asked = pieces(fault.input, length) if fault and fault.input is not None else []
            script = self._script(len(turns) + 1, length)
            turns.append(without_empty(input=asked, script=script, unanswered=True))
        by_turn = defaultdict(list)
        for place, failure in enumerate(failures):
            at = self._turn_of(trial, failure)
            at = None if at is None else min(max(at, 1), len(turns))
            by_turn[at].append((failure, place >= len(trial.failures)))
        most = length // _CHARACTERS_PER_ITEM
        whole: dict[str, Any] = {}
        for at, own in by_turn.items():
            shown = turns[at - 1] if at else whole
            shown["failures"] = [self._failure(f, length, is_tolerated=t) for f, t in own[:most]]
            if own[most:]:
                shown.setdefault("notes", []).append(_left_out(len(own) - most, "failure"))
        return without_empty(number=number, verdict=trial.verdict, turns=turns, whole=whole)

    def _script(self, turn: int, length: int) -> Pieces:
        own = self._case.turns[turn - 1 : turn]
        text = describe_script(own[0].model) if own else ""
        return pieces(text, length) if text else []

    def _highlights(
        self, field: str, turn: int, failed: set[tuple[str, int]]
    ) -> Iterator[Highlight]:
        """A forbidden text is marked only where its assertion failed: a `when` may excuse it."""
        case = self._case
        own = [a for each in case.turns[turn - 1 : turn] for a in each.assertions]
        scoped = [(a, False) for a in own] + [(a, True) for a in case.assertions]
        for assertion, _ in scoped:
            if _marks(assertion, field, "require"):
                yield "wanted", matcher_of(assertion)
        if not failed:
            return
        scoped += [(a, i.at == "end") for i in self._invariants.values() for a in i.assertions]
        anywhere = {name for name, _ in failed}
        for assertion, is_whole in scoped:
            has_failed = assertion.id in anywhere if is_whole else (assertion.id, turn) in failed
            if has_failed and _marks(assertion, field, "forbid"):
                yield "banned", matcher_of(assertion)

    def _failure(self, failure: Failure, length: int, *, is_tolerated: bool) -> dict[str, Any]:
        invariant, mismatch = self._invariants.get(failure.invariant), failure.mismatch
        facts = without_empty(
            rule=invariant and invariant.says.strip(),
            expected=mismatch and mismatch.expected,
            seen=mismatch and mismatch.seen,
            hint=mismatch and mismatch.advice,
            error=not mismatch and failure.message,
            note=is_tolerated and "This counts towards the invariant's max_violation_rate.",
        )
        is_excused = is_tolerated and failure.invariant not in self._broken
        return {
            "verdict": "tolerated" if is_excused else failure.verdict,
            "what": "the agent" if failure.assertion == AGENT else label(failure.assertion),
            "place": label(f"{failure.file}:{failure.line}"),
            "facts": {name: pieces(text, length) for name, text in facts.items()},
        }


def _marks(assertion: Assertion, field: str, stance: str) -> bool:
    kind = kind_named(assertion.kind)
    return (kind.marks, kind.stance) == (field, stance)


def _observed(
    seen: Observation, before: Any, length: int, highlights: Sequence[Highlight]
) -> dict[str, Any]:
    most = length // _CHARACTERS_PER_ITEM
    actions, prompts = seen.get("actions", []), seen.get("prompts", [])
    changes = list(_state_changes(before, seen["state"])) if "state" in seen else []
    lists = {"action": actions, "prompt": prompts, "state change": changes}
    return {
        "actions": [
            without_empty(
                name=label(action["name"]),
                status=action["status"],
                args=action["args"] and pieces(action["args"], length),
                result=action["result"] is not None and pieces(action["result"], length),
            )
            for action in actions[:most]
        ],
        "prompts": [
            without_empty(
                about=label(" · ".join(filter(None, (prompt["to"], prompt["kind"])))),
                text=pieces(prompt["text"], length, highlights),
            )
            for prompt in prompts[:most]
        ],
        "changes": [
            [label(path), *("" if v is MISSING else visible(show(v, length)) for v in values)]
            for path, *values in changes[:most]
        ],
        "trace": "trace" in seen and pieces(seen["trace"], length),
        "notes": [_left_out(len(each) - most, noun) for noun, each in lists.items() if each[most:]],
    }


def _state_changes(before: Any, after: Any) -> Iterator[tuple[str, Any, Any]]:
    for _, path, old, new in divergences([{"state": before}], [{"state": after}]):
        yield dotted(path[1:]) or "state", old, new
