"""Turns the cases and their conversations into the JSON that the page's scripts draw.

When room is short, failures get it first. A text is sent as pieces that are already cut at its
highlights, since JavaScript counts characters differently. A piece is a string, or [kind, string]
with the kind "wanted", "banned" or "cut".
"""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import UNSET, Struct

from evalkit.assertions.registry import kind_named
from evalkit.assertions.text import matcher_of, spans
from evalkit.assertions.values import MISSING
from evalkit.commands.report import Report
from evalkit.core import secrets
from evalkit.core.cases import Assertion, ModelScript, ScriptedAnswer, User
from evalkit.core.results import CHANGE_KINDS, CaseResult, Results
from evalkit.core.trials import AGENT, Exchange, Failure, Trial
from evalkit.core.wording import as_text, clip, count, show
from evalkit.proof.control import divergences, dotted
from evalkit.reporting.run import step_lines
from evalkit.reporting.screen import visible
from evalkit.reporting.summary import duration, rerun_words
from evalkit.runner.grading import turn_at_fault
from evalkit.runner.job import may_replay

Pieces = list[str | tuple[str, str]]
Highlight = tuple[str, Any]
"""A kind of piece, and the text matcher that finds it."""

_VERDICT_ORDER = ("fail", "error", "pass", "skip")
_PREVIEW_LENGTHS = (200, 80, 30)
_LONGEST_TEXT, _SHORTEST_TEXT = 20_000, 200
_FIRST_FAILURES, _FIRST_FAILURES_BYTES = 100, 30_000


def describe_user(user: User) -> dict[str, str]:
    answers = (
        ("otherwise: " if answer.when is None else f"to “{as_text(answer.when)}”: ")
        + as_text(answer.say)
        for answer in user.answers
    )
    limit = f"after {count(user.max_turns, 'turn')}"
    return {
        "user": "is played by a model" if user.goal else "reacts to each reply",
        "goal": user.goal.strip(),
        "persona": user.persona.strip(),
        "answers": "\n".join(answers),
        "stops": f"once {user.until}, or {limit}" if user.until else f"{limit} at most",
    }


def describe_script(script: ModelScript | None) -> str:
    if script is None:
        return ""
    lines = [f"{number}. The model {_does(answer)}" for number, answer in enumerate(script, 1)]
    return "\n".join(lines) or "The model must not be asked."


def _does(answer: ScriptedAnswer) -> str:
    parts = [f"says “{answer.say}”"] if answer.say else []
    for call in answer.calls:
        args = as_text(call.args) if call.raw is None else call.raw
        parts.append(f"calls {call.name} {args}{' (not offered)' if call.unoffered else ''}")
    if answer.json is not UNSET:
        parts.append(f"gives {as_text(answer.json)}")
    if answer.status != 200:
        parts.append(f"fails with HTTP {answer.status}")
    if answer.raw is not None:
        parts.append(f"sends the body {answer.raw}")
    if answer.cut:
        parts.append("is cut off")
    return ", and ".join(parts) or "says nothing"


_MOST_TRIALS = 10
_MOST_MARKS = 50
_CHARACTERS_PER_ITEM, _CHARACTERS_PER_TRIAL = 25, 400


def label(text: str, limit: int = 300) -> str:
    return visible(clip(text, limit))


def without_empty(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def pieces(value: Any, length: int, highlights: Sequence[Highlight] = ()) -> Pieces:
    """Cuts a text into pieces. A long one keeps its start, or the part around a banned match."""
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
    def __init__(self, contents: Report, result: CaseResult, trouble: Failure | None) -> None:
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
        """Returns the case's data, with each text and each list cut to fit `length`."""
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
                    **_observed(exchange, before, length, on_prompts),
                )
            )
            before = seen.get("state", before)
        fault = trial.fault
        if not turns or (fault and fault.turn > len(turns) and fault.cause != "user"):
            asked = pieces(fault.input, length) if fault and fault.input is not None else []
            script = self._script(len(turns) + 1, length)
            so_far = _observed(fault.partial, before, length, ()) if fault and fault.partial else {}
            turns.append(without_empty(input=asked, script=script, unanswered=True, **so_far))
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
        """Yields what to mark. A forbidden text is marked only where its assertion failed."""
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
    exchange: Exchange, before: Any, length: int, highlights: Sequence[Highlight]
) -> dict[str, Any]:
    most = length // _CHARACTERS_PER_ITEM
    seen, steps = exchange.observation, list(step_lines(exchange.steps))
    actions, prompts = seen.get("actions", []), seen.get("prompts", [])
    changes = list(_state_changes(before, seen["state"])) if "state" in seen else []
    lists = {"action": actions, "prompt": prompts, "state change": changes, "step": steps}
    return {
        "steps": [[label(name), pieces(text, length)] for name, text in steps[:most]],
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
        "diff": seen.get("diff") and pieces(seen["diff"], length),
        "trace": "trace" in seen and pieces(seen["trace"], length),
        "notes": [_left_out(len(each) - most, noun) for noun, each in lists.items() if each[most:]],
    }


def _state_changes(before: Any, after: Any) -> Iterator[tuple[str, Any, Any]]:
    for _, path, old, new in divergences([{"state": before}], [{"state": after}]):
        yield dotted(path[1:]) or "state", old, new


class CaseEntry(Struct, frozen=True):
    """A case in the list. `trouble` is its first failure, and `rule` what that invariant says."""

    result: CaseResult
    trouble: Failure | None
    rule: str
    violates: list[str]
    changes: list[str]

    def turn(self, contents: Report) -> int | None:
        """Returns the turn that caused the trouble, if one did."""
        return Conversations(contents, self.result, self.trouble).troubled_turn()


def listing(results: Results) -> list[CaseEntry]:
    """Returns the cases that may be shown: the worst first, and regressions before old failures."""
    broken = {each.invariant.id for each in results.invariants if each.broken}
    says = {each.invariant.id: each.invariant.says.strip() for each in results.invariants}
    changes = defaultdict(list)
    if baseline := results.baseline:
        for split in baseline.splits:
            for kind in CHANGE_KINDS:
                for name in baseline.names(split, kind):
                    changes[name].append(kind)
    entries = []
    for case in (case for case in results.cases if not case.planned.sealed):
        found = [f for outcome in case.outcomes for f in (*outcome.failures, *outcome.tolerated)]
        violations = [f for f in found if f.invariant and f.verdict == "fail"]
        counted = [f for f in violations if f.invariant in broken]
        if case.verdict != "pass":
            counted += [f for outcome in case.outcomes for f in outcome.failures]
        trouble = min(counted, key=lambda f: (f.verdict != "fail", f.turn), default=None)
        violates = sorted({failure.invariant for failure in violations})
        rule = says.get(trouble.invariant, "") if trouble and trouble.verdict == "fail" else ""
        entries.append(CaseEntry(case, trouble, rule, violates, changes[case.id]))
    return sorted(entries, key=_urgency)


def _urgency(entry: CaseEntry) -> tuple[bool, int, bool, bool]:
    verdict = _VERDICT_ORDER.index(entry.result.verdict)
    return not entry.trouble, verdict, "regressed" not in entry.changes, not entry.result.flaky


def case_data(contents: Report, entries: Sequence[CaseEntry], room: int) -> str:
    """Returns `rows` and `details` in the same order.

    A case for which there is no room has null.
    """
    for length in _PREVIEW_LENGTHS:
        rows = [_encoded(_row(entry, length)) for entry in entries]
        if sum(map(len, rows)) <= room // 2:
            break
    for kept, row in enumerate(rows):
        if len(row) > room:
            del rows[kept:]
            break
        room -= len(row) + len(",,null")
    details = _details(contents, entries[: len(rows)], room)
    parts = (len(entries), b",".join(rows), b",".join(details))
    return (b'{"total":%d,"rows":[%b],"details":[%b]}' % parts).decode()


def _details(contents: Report, entries: Sequence[CaseEntry], room: int) -> list[bytes]:
    troubled = sum(bool(entry.trouble) for entry in entries)
    details = []
    for place, entry in enumerate(entries):
        if room < _SHORTEST_TEXT:
            details.append(b"null")
            continue
        share = room // ((troubled if entry.trouble else len(entries)) - place)
        if entry.trouble and place < _FIRST_FAILURES:
            share = max(share, _FIRST_FAILURES_BYTES)
        detail = _fitted(Conversations(contents, entry.result, entry.trouble), share)
        details.append(detail if len(detail) <= room else b"null")
        room -= len(details[-1])
    return details


def _fitted(conversations: Conversations, share: int) -> bytes:
    """Clips texts until the case fits its share, but never so far that it is useless."""
    length = min(share, _LONGEST_TEXT)
    while True:
        length = max(length, _SHORTEST_TEXT)
        detail = _encoded(conversations.clipped_to(length))
        if len(detail) <= share or length == _SHORTEST_TEXT:
            return detail
        length = int(length * min(0.7 * share / len(detail), 0.5))


def _row(entry: CaseEntry, length: int) -> dict[str, Any]:
    result, case = entry.result, entry.result.planned.case
    opening = as_text(case.turns[0].input) if case.turns else ""
    trouble = entry.trouble and (entry.rule or entry.trouble.message)
    trials = len(result.outcomes)
    return without_empty(
        id=label(case.id),
        verdict=result.verdict,
        split=case.split,
        tags=[label(tag) for tag in case.tags],
        preview=label(trouble or case.skip or opening, length),
        trouble=bool(entry.trouble),
        flaky=result.flaky,
        trials=f"{result.passed_trials}/{trials}" if trials > 1 else "",
        violates=[label(name) for name in entry.violates],
        changes=entry.changes,
    )


def _encoded(data: Any) -> bytes:
    """Returns JSON with no `<`, so that nothing in it can end its script element."""
    return msgspec.json.encode(data).replace(b"<", rb"\u003c")
