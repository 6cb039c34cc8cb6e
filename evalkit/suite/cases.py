"""Reads a case from a file's nodes: its turns, assertions, tool stubs, model script and user."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, cast

from msgspec import UNSET
from msgspec.structs import replace

from evalkit.assertions.kind import Kind
from evalkit.assertions.kinds.text import read_matcher
from evalkit.assertions.registry import KINDS, faults, kind_named
from evalkit.core.cases import (
    HTTP,
    MAX_TURNS,
    SPLITS,
    USUAL_TURNS,
    Assertion,
    Case,
    ModelScript,
    ScriptedAnswer,
    ScriptedCall,
    Split,
    Stub,
    Stubs,
    Turn,
    User,
    UserAnswer,
    until_id,
)
from evalkit.core.errors import Problem
from evalkit.core.limits import MAX_K
from evalkit.core.trials import STATUSES, Status
from evalkit.core.wording import clip, show, unknown
from evalkit.suite.config import Project
from evalkit.suite.documents import SHEET_SUFFIXES, read_documents
from evalkit.suite.keys import (
    ANSWER_KEYS,
    CALL_KEYS,
    CASE_KEYS,
    HTTP_STUB_KEYS,
    STUB_KEYS,
    TURN_KEYS,
    USER_ANSWER_KEYS,
    USER_KEYS,
)
from evalkit.syntax.nodes import Fields, Node, Reader
from evalkit.syntax.typed_lists import names_in
from evalkit.syntax.url_patterns import route_faults

_CASE_KEYS = dict.fromkeys(CASE_KEYS)
_INPUT_KEYS = ("input", "turns", "user")

ReadInput = Callable[[Fields], Any]


class AssertionReader:
    """Reads the assertion keys of a case, a turn or an invariant."""

    def __init__(self, reader: Reader, project: Project) -> None:
        self.reader, self.project = reader, project
        self.has_judge = project.config.judge is not None
        self.decimal_mark = project.config.decimal_mark
        self._schemas: dict[str, Any] = {}

    def read(
        self, owner: str, layers: Iterable[Fields], *, has_item: bool = False
    ) -> tuple[Assertion, ...]:
        """Returns the assertions of all layers, such as a file's defaults and a case's own."""
        found: dict[str, Assertion] = {}
        file, mark = self.reader.file, self.decimal_mark
        for fields in layers:
            for key, value in fields.items():
                if key not in KINDS:
                    continue
                kind = kind_named(key)
                items = kind.read(value, self)
                group = tuple(spec for _, _, spec in items) if kind.is_grouped else ()
                for rank, (node, path, spec) in enumerate(items):
                    self._validate(node, kind, spec, has_item)
                    name = base = f"{owner}:{kind.label(path, spec)}"
                    copies = 1
                    while name in found:
                        copies += 1
                        name = f"{base}~{copies}"
                    line = node.key_line or node.line
                    place = rank if group else 0
                    found[name] = Assertion(
                        name, key, spec, file, line, path, node.cell, group, place, mark
                    )
        return tuple(found.values())

    def schema_file(self, node: Node) -> Any:
        name = str(node.value)
        if name not in self._schemas:
            root = self.project.root
            places = [root / name, root / Path(self.reader.file).parent / name]
            path = next((place for place in places if place.is_file()), None)
            documents = []
            if path and path.suffix.lower() in (".json", ".yaml", ".yml"):
                documents = read_documents(path, self.project.name_of(path), self.reader.problems)
            if len(documents) != 1:
                message = f"schema: {show(name)} is not a JSON or YAML file with one schema"
                self.reader.invalid(node, "schema", f"{message}; paths start at the project root")
                return None
            self._schemas[name] = documents[0].data()
        return self._schemas[name]

    def _validate(self, node: Node, kind: Kind, spec: Any, has_item: bool) -> None:
        key, vocabulary = kind.name, self.project.config.actions
        if faults := list(kind.faults_under(self.decimal_mark, spec, has_item)):
            for fault in faults:
                self.reader.invalid(node, key, fault if key in fault else f"{key}: {fault}")
        elif vocabulary is not None:
            for name in kind.action_names(spec):
                # A list in one text is refused later, with its right spelling.
                if name not in vocabulary and names_in(name, vocabulary) == [name]:
                    advice = "the setting `actions` lists the agent's vocabulary"
                    message = f"{unknown('action', name, vocabulary)} ({advice})"
                    self.reader.refuse(node, message, safe="unknown action")


def read_script(reader: Reader, node: Node | None) -> ModelScript | None:
    """Reads `model:`. An empty list says that the model must not be asked."""
    if node is None:
        return None
    items = [] if node.value == [] else reader.items(node, "model")
    return tuple(_scripted_answer(reader, item) for item in items)


def as_written(script: ModelScript) -> list[Any]:
    """Returns data that `read_script` reads back as the same script."""
    return [_written(answer) for answer in script]


def _scripted_answer(reader: Reader, node: Node) -> ScriptedAnswer:
    if isinstance(node.value, str):
        return ScriptedAnswer(node.value)
    fields = reader.mapping(node, "an answer", ANSWER_KEYS)
    if node.value == {} or list(fields) == ["when"]:
        reader.refuse_empty(node, "an answer", 'write `say: ""` for silence')
    calls = reader.items(fields["call"], "call") if "call" in fields else []
    answer = ScriptedAnswer(
        say=_text_or_empty(reader, fields.get("say"), "say"),
        calls=tuple(_scripted_call(reader, call) for call in calls),
        json=fields["json"].data() if "json" in fields else UNSET,
    )
    if cut := fields.get("cut"):
        is_flag = isinstance(cut.data(), bool)
        said = answer.say if is_flag else answer.say + _text_or_empty(reader, cut, "cut")
        answer = replace(answer, say=said, cut=cut.data() is not False)
    if status := fields.get("status"):
        if status.data() not in range(400, 600):
            reader.wrong(status, "status", "an HTTP status from 400 to 599")
        elif fields.keys() & {"call", "json", "cut"}:
            reader.refuse(node, "an answer with a status has no call, json or cut", safe=True)
        else:
            answer = replace(answer, status=int(status.data()))
    if "say" in fields and "json" in fields:
        reader.refuse(node, "an answer has say or json, not both", safe=True)
    answer = _with_raw(reader, fields["raw"], answer) if "raw" in fields else answer
    return replace(answer, when=_when(reader, fields))


def _when(reader: Reader, fields: Fields) -> Any:
    when = read_matcher(fields["when"]) if "when" in fields else None
    for fault in faults("require_text", when) if "when" in fields else ():
        reader.invalid(fields["when"], "when", f"when: {fault}")
    return when


def _with_raw(reader: Reader, node: Node, answer: ScriptedAnswer) -> ScriptedAnswer:
    """Applies `raw`: to the arguments of the answer's one call, as a call, or as the whole body."""
    if isinstance(node.value, dict) and "name" in node.value:
        fields = reader.mapping(node, "raw", ("name", "args", "unoffered"))
        raw = _verbatim(fields["args"]) if "args" in fields else ""
        unoffered = reader.flag(fields.get("unoffered"), "unoffered")
        call = ScriptedCall(reader.text(fields["name"], "name"), raw=raw, unoffered=unoffered)
        return replace(answer, calls=(*answer.calls, call))
    if len(answer.calls) == 1:
        return replace(answer, calls=(replace(answer.calls[0], raw=_verbatim(node)),))
    if replace(answer, status=200) != ScriptedAnswer():
        message = "raw stands alone, as the whole body, or inside the call that it belongs to"
        reader.refuse(node, message, safe=True)
    return replace(answer, raw=_verbatim(node))


def _scripted_call(reader: Reader, node: Node) -> ScriptedCall:
    if isinstance(node.value, str):
        return ScriptedCall(reader.text(node, "call"))
    fields = reader.mapping(node, "a call", CALL_KEYS)
    if isinstance(node.value, dict) and "name" not in fields:
        reader.refuse(node, "this call has no name", safe=True)
    if "args" in fields and not isinstance(fields["args"].value, dict):
        reader.wrong(fields["args"], "args", "a mapping (use `raw` to send anything else)")
    if "args" in fields and "raw" in fields:
        reader.refuse(node, "a call has args or raw, not both", safe=True)
    return ScriptedCall(
        reader.text(fields.get("name"), "name"),
        fields["args"].data() if "args" in fields else {},
        _verbatim(fields["raw"]) if "raw" in fields else None,
        reader.flag(fields.get("unoffered"), "unoffered"),
    )


def _text_or_empty(reader: Reader, node: Node | None, key: str) -> str:
    """Reads a text that, unlike most, may be empty."""
    return node.value if node and isinstance(node.value, str) else reader.text(node, key)


def _verbatim(node: Node) -> str:
    return node.value if isinstance(node.value, str) else json.dumps(node.data())


def _written(answer: ScriptedAnswer) -> Any:
    calls = [
        {"name": call.name}
        | ({"args": call.args} if call.raw is None else {"raw": call.raw})
        | ({"unoffered": True} if call.unoffered else {})
        for call in answer.calls
    ]
    fields: dict[str, Any] = {
        "say": answer.say or UNSET,
        "call": (calls[0] if len(calls) == 1 else calls) or UNSET,
        "json": answer.json,
        "cut": answer.cut or UNSET,
        "status": UNSET if answer.status == 200 else answer.status,
        "raw": UNSET if answer.raw is None else answer.raw,
    }
    given = {key: value for key, value in fields.items() if value is not UNSET} or {"say": ""}
    return given if answer.when is None else {"when": answer.when, **given}


class CaseReader:
    """Reads the cases of one file, and notes each problem on the way."""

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
        tools = self._stubs(fields)
        if "turns" in fields:
            turn_tools = [self._stubs(turn) for turn in turn_fields]
        else:
            turn_tools = [None] * len(inputs)
        model = read_script(reader, get("model"))
        models = [
            read_script(reader, t.get("model")) if "turns" in fields else None for t in turn_fields
        ]
        workspace = self._workspace(get("workspace"))
        if "id" in fields:
            name = reader.text(fields["id"], "id").strip()
        else:
            script = tuple(
                Turn(i, tools=t, model=m)
                for i, t, m in zip(inputs, turn_tools, models, strict=True)
            )
            short_hash = Case(
                "", script, given=given, tools=tools, model=model, user=user, workspace=workspace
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
            workspace=workspace,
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

    def _workspace(self, node: Node | None) -> str:
        name, root = self.reader.text(node, "workspace"), self.assertions.project.root
        if not (node and name):
            return ""
        places = [root / name, root / Path(self.reader.file).parent / name]
        folder = next((place for place in places if os.path.isdir(place)), None)
        if folder is None:
            message = f"workspace: {show(name)} is not a folder; paths start at the project root"
            self.reader.invalid(node, "workspace", message)
        return os.path.relpath(folder, root) if folder else ""

    def _tags(self, node: Node | None) -> tuple[str, ...]:
        if node is None or node.value == []:
            return ()
        return tuple(self.reader.text(tag, "a tag") for tag in self.reader.items(node, "tags"))

    def _stubs(self, fields: Fields) -> Stubs | None:
        reader, found = self.reader, {}
        tools, http = (
            reader.mapping(fields[k], k) if k in fields else {} for k in ("tools", "http")
        )
        for name, entries in tools.items():
            found[name] = tuple(map(self._stub, reader.items(entries, f"tools.{name}")))
        for route, entries in http.items():
            method, _, url = route.rpartition(" ")
            faults = route_faults("GET" if method == "*" else method, url)
            for fault in faults if method else [f"{show(route)} must be a method and a URL"]:
                reader.invalid(entries, "http", f"http: {fault}")
            found[HTTP + route] = tuple(map(self._http_stub, reader.items(entries, "http")))
        return found or None

    def _http_stub(self, node: Node) -> Stub:
        reader = self.reader
        fields = reader.mapping(node, "an http stub", HTTP_STUB_KEYS)
        status = fields["status"].data() if "status" in fields else 200
        if status == "unknown":
            if len(fields) > 1:
                reader.refuse(
                    node, "`status: unknown` never answers, so it stands alone", safe=True
                )
            return Stub("unknown")
        if status not in range(200, 600):
            reader.wrong(fields["status"], "status", "an HTTP status from 200 to 599, or unknown")
            return Stub()
        answer: dict[str, Any] = {"status": int(status)}
        if "json" in fields and "text" in fields:
            reader.refuse(node, "an http stub has json or text, not both", safe=True)
        elif "json" in fields:
            answer["json"] = fields["json"].data()
        elif "text" in fields:
            answer["text"] = _text_or_empty(reader, fields["text"], "text")
        headers = reader.mapping(fields["headers"], "headers") if "headers" in fields else {}
        for name, value in headers.items():
            text = reader.text(value, "headers").strip()
            if not re.fullmatch(r"[\w-]+:[ -~]*", f"{name}:{text}", re.ASCII):
                reader.wrong(value, "headers", "names with one line of ASCII text each")
            answer.setdefault("headers", {})[name.lower()] = text
        return Stub("ok" if status < 400 else "error", answer)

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
    """Says whether a list is a message's content parts, and not text that lacks its quotes."""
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
    """Finds the assertions of a case that forbid exactly what another one requires."""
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


class ReadUser(NamedTuple):
    """A case's user as read.

    `opening` is the first input or the goal, and `line` that of `until`.
    """

    user: User
    opening: Node | None
    line: int


def read_user(assertions: AssertionReader, node: Node, read_input: ReadInput) -> ReadUser:
    reader = assertions.reader
    fields = reader.mapping(node, "user", USER_KEYS)
    get = fields.get
    if not isinstance(node.value, dict):
        return ReadUser(User(), None, node.line)
    if ("answers" in fields) == ("goal" in fields):
        reader.refuse(node, "a user has either answers, or a goal for a model to play", safe=True)
    elif "answers" in fields and "opening" not in fields:
        reader.refuse(node, "this user has no opening; give the first input", safe=True)
    elif "answers" in fields and "persona" in fields:
        reader.refuse(fields["persona"], "a persona goes with a goal, not answers", safe=True)
    elif "goal" in fields and assertions.project.config.user is None:
        advice = 'name a model adapter in the settings, as in user = "customer"'
        reader.refuse(
            fields["goal"], f"no model is configured to play the user; {advice}", safe=True
        )
    until = reader.text(get("until"), "until")
    for fault in faults("expr", until) if until else ():
        reader.invalid(fields["until"], "until", f"until: {fault}")
    answers = reader.items(fields["answers"], "answers") if "answers" in fields else ()
    user = User(
        tuple(_user_answer(reader, each, read_input) for each in answers),
        reader.text(get("goal"), "goal"),
        reader.text(get("persona"), "persona"),
        until,
        reader.whole_number(get("max_turns"), "max_turns", MAX_TURNS) or USUAL_TURNS,
        "opening" in fields,
    )
    return ReadUser(user, get("opening") or get("goal"), (get("until") or node).line)


def _user_answer(reader: Reader, node: Node, read_input: ReadInput) -> UserAnswer:
    fields = reader.mapping(node, "an answer", USER_ANSWER_KEYS)
    if "say" not in fields:
        if isinstance(node.value, dict):
            reader.refuse(node, "this answer has nothing to say; add `say`", safe=True)
        return UserAnswer(None, "")
    return UserAnswer(_when(reader, fields), read_input({"input": fields["say"]}))


def stubbed_names(cases: Iterable[Case]) -> set[str]:
    stubs = (tools for case in cases for tools in (case.tools, *(t.tools for t in case.turns)))
    return {name for tools in stubs if tools for name in tools}


def listed_names(assertions: Iterable[Assertion], known: set[str]) -> Iterator[Problem]:
    """Finds action names that are a list typed as one text, and so would match nothing."""
    for each in assertions:
        for name in kind_named(each.kind).action_names(each.spec):
            if name not in known and (meant := names_in(name, known)) != [name]:
                message = (
                    f"{each.kind}: {show(name)} would be read as one name, exactly as typed; "
                    f"write {_spelling(meant, each)}. If that is its name, list it in the "
                    "setting `actions`"
                )
                safe = f"{each.kind} is not valid"
                yield Problem.in_cell(each.file, each.line, each.cell, message, safe)


def _spelling(names: list[str], assertion: Assertion) -> str:
    if len(names) == 1:
        return clip(names[0])
    file, listed = assertion.file.lower(), clip(f"[{', '.join(names)}]")
    if file.endswith(SHEET_SUFFIXES):
        return f"{listed}, or one name on each line of the cell"
    return show(names) if file.endswith((".json", ".jsonl")) else listed
