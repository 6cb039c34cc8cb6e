"""Builds cases from a file's nodes."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, cast

from msgspec import UNSET
from msgspec.structs import replace

from evalkit.assertions.registry import faults, kind_named
from evalkit.model.case import SPLITS, Assertion, Case, Split, Stub, Stubs, Turn
from evalkit.model.errors import Problem
from evalkit.model.limits import MAX_K
from evalkit.model.observation import STATUSES, Status
from evalkit.model.user import until_id
from evalkit.model.wording import show
from evalkit.suite.assertions import AssertionReader
from evalkit.suite.keys import CASE_KEYS, STUB_KEYS, TURN_KEYS
from evalkit.suite.scripts import read_script
from evalkit.syntax.nodes import Node
from evalkit.syntax.reader import Fields

if TYPE_CHECKING:
    from evalkit.suite.users import ReadUser

_CASE_KEYS = dict.fromkeys(CASE_KEYS)
_INPUT_KEYS = ("input", "turns", "user")


class CaseReader:
    def __init__(self, assertions: AssertionReader, split: Split) -> None:
        self.assertions, self.reader, self.split = assertions, assertions.reader, split
        self.default_k = assertions.project.config.k
        self.is_intact = True
        """False if part of the file was refused, so that a case may lack what was there."""

    def read(self, node: Node, defaults: Fields) -> Case | None:
        reader = self.reader
        known_problems = len(reader.problems)
        own = reader.mapping(node, "a case", _CASE_KEYS)
        fields = _with_defaults(own, defaults)
        get = fields.get

        reacting = self._user(node, fields) if "user" in fields else None
        if reacting and reacting.opening:
            fields = fields | {"input": reacting.opening}
        user = reacting.user if reacting else None
        turn_fields = self._turn_fields(node, fields)
        inputs = [self._input(turn) for turn in turn_fields]
        given = fields["given"].data() if "given" in fields else None
        tools = self._tools(get("tools"))
        if "turns" in fields:
            turn_tools = [self._tools(turn.get("tools")) for turn in turn_fields]
        else:
            turn_tools = [None] * len(inputs)
        model = read_script(reader, get("model"))
        models = [
            read_script(reader, t.get("model")) if "turns" in fields else None for t in turn_fields
        ]
        if "id" in fields:
            name = reader.text(fields["id"], "id").strip()
        else:
            script = tuple(
                Turn(i, tools=t, model=m)
                for i, t, m in zip(inputs, turn_tools, models, strict=True)
            )
            short_hash = Case(
                "", script, given=given, tools=tools, model=model, user=user
            ).script_digest()[:8]
            name = f"{PurePosixPath(reader.file).stem}-{short_hash}"

        turns = tuple(
            Turn(
                inputs[index],
                self.assertions.read(f"{name}@{index + 1}", [turn]),
                turn_tools[index],
                turn["input"].line,
                turn["expected"].data() if "expected" in turn else UNSET,
                models[index],
            )
            if "turns" in fields
            else Turn(inputs[index], line=turn["input"].line)
            for index, turn in enumerate(turn_fields)
        )
        k = reader.whole_number(get("k"), "k", MAX_K)
        case = Case(
            id=name,
            turns=turns,
            assertions=self.assertions.read(name, (defaults, own)),
            file=reader.file,
            line=node.line,
            split=cast(Split, reader.choice(get("split"), "split", SPLITS) or self.split),
            k=k or self.default_k,
            min_pass=reader.whole_number(get("min_pass"), "min_pass", MAX_K),
            tags=self._tags(get("tags")),
            given=given,
            expected=fields["expected"].data() if "expected" in fields else UNSET,
            tools=tools,
            origin=reader.text(get("origin"), "origin"),
            skip=reader.reason(get("skip"), "skip"),
            invariants_only=reader.flag(get("invariants_only"), "invariants_only"),
            allow_decoys=reader.reason(get("allow_decoys"), "allow_decoys"),
            allow_leak=reader.reason(get("allow_leak"), "allow_leak"),
            model=model,
            user=user,
        )
        if reacting and (until := reacting.user.until):
            goal = Assertion(until_id(name), "expr", until, reader.file, reacting.line)
            case = replace(case, assertions=(goal, *case.assertions))
        # A case that is already faulty would only add echoes of its first problem.
        if len(reader.problems) > known_problems or not self.is_intact:
            return None
        self._check_whole(node, fields, case)
        return case

    def _check_whole(self, node: Node, fields: Fields, case: Case) -> None:
        reader = self.reader
        if case.min_pass and case.min_pass > case.k:
            message = f"min_pass is {case.min_pass}, but only {case.k} trials run; raise k"
            reader.refuse(fields["min_pass"], message, safe=True)
        if not case.invariants_only and not any(case.all_assertions()):
            reader.refuse(
                node,
                "this case has no assertion, so it could never fail; "
                "add one such as require_text, or say `invariants_only: true`",
                safe=True,
            )
        reader.problems.extend(contradictions(case))

    def _user(self, node: Node, fields: Fields) -> "ReadUser":
        from evalkit.suite.users import read_user

        found = read_user(self.assertions, fields["user"], self._input)
        if "input" in fields or "turns" in fields:
            message = "a case has a user, or input or turns; the first input is user.opening"
            self.reader.refuse(node, message, safe=True)
        elif found.user.goal and "model" in fields:
            message = "a script cannot follow a user whom a model plays; give the user answers"
            self.reader.refuse(node, message, safe=True)
        return found

    def _turn_fields(self, node: Node, fields: Fields) -> list[Fields]:
        reader = self.reader
        if "turns" not in fields:
            return [fields] if "input" in fields else []
        if "input" in fields:
            message = "a case has input or turns, not both; make the input a turn"
            reader.refuse(node, message, safe=True)
        turns = []
        for item in reader.items(fields["turns"], "turns"):
            if not isinstance(item.value, dict):
                reader.wrong(item, "a turn", "a mapping such as `- input: Hello`")
            elif "input" in reader.mapping(item, "a turn", TURN_KEYS):
                turns.append(item.value)
            else:
                reader.refuse(item, "this turn has no input", safe=True)
        return turns

    def _input(self, fields: Fields) -> Any:
        node = fields["input"]
        if node.is_empty or (isinstance(node.value, list) and not _are_content_parts(node.value)):
            self.reader.wrong(node, "input", 'text or a mapping (quote it, as in "" or "[a]")')
        return node.value if isinstance(node.value, str) else node.data()

    def _tags(self, node: Node | None) -> tuple[str, ...]:
        if node is None or node.value == []:
            return ()
        return tuple(self.reader.text(tag, "a tag") for tag in self.reader.items(node, "tags"))

    def _tools(self, node: Node | None) -> Stubs | None:
        if node is None:
            return None
        return {
            name: tuple(map(self._stub, self.reader.items(entries, f"tools.{name}")))
            for name, entries in self.reader.mapping(node, "tools").items()
        } or None

    def _stub(self, node: Node) -> Stub:
        fields = self.reader.mapping(node, "a tool stub", STUB_KEYS)
        values = {key: fields[key].data() for key in ("result", "args") if key in fields}
        if "args" in values:
            for fault in faults("json", values["args"]):
                self.reader.invalid(fields["args"], "args", f"args: {fault}")
        status = self.reader.choice(fields.get("status"), "status", STATUSES) or "ok"
        optional = self.reader.flag(fields.get("optional"), "optional")
        return Stub(cast(Status, status), optional=optional, **values)


def _are_content_parts(items: list[Node]) -> bool:
    """Any other list is more likely unquoted text, or turns under the wrong key."""
    return bool(items) and all(
        isinstance(item.value, dict) and "type" in item.value for item in items
    )


def _with_defaults(own: Fields, defaults: Fields) -> Fields:
    if not defaults:
        return own
    # These are three ways to say one thing, so each overrides them all.
    overridden = () if own.keys().isdisjoint(_INPUT_KEYS) else _INPUT_KEYS
    return {key: node for key, node in defaults.items() if key not in overridden} | own


def contradictions(case: Case) -> list[Problem]:
    problems, everywhere = [], case.assertions
    for turn in case.turns:
        if turn.assertions:
            problems += _between(turn.assertions, turn.assertions)
            everywhere += turn.assertions
    return problems + _between(case.assertions, everywhere)


def _between(own: Sequence[Assertion], others: Sequence[Assertion]) -> list[Problem]:
    bans = {
        (ban.kind, kind.subjects(ban.spec)[0]): ban
        for ban in own
        if (kind := kind_named(ban.kind)).stance == "forbid"
    }
    return [
        Problem.in_cell(
            ban.file,
            ban.line,
            ban.cell,
            f"{ban.kind} forbids {show(ban.spec)}, which "
            f"{demand.kind} on line {demand.line} requires; no reply can do both",
            safe=f"{ban.kind} is not valid",
        )
        for demand in (others if bans else ())
        if (kind := kind_named(demand.kind)).banned_by
        for subject in kind.subjects(demand.spec)
        if (ban := bans.get((kind.banned_by, subject)))
    ]
