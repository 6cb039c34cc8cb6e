"""Reads `model:`, the answers of a scripted model."""

import json
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from evalkit.model.script import Answer, Call, ModelScript
from evalkit.suite.keys import ANSWER_KEYS, CALL_KEYS
from evalkit.syntax.nodes import Node
from evalkit.syntax.reader import Reader


def read_script(reader: Reader, node: Node | None) -> ModelScript | None:
    """An empty list says that the model must not be asked."""
    if node is None:
        return None
    items = [] if node.value == [] else reader.items(node, "model")
    return tuple(_answer(reader, item) for item in items)


def as_written(script: ModelScript) -> list[Any]:
    """Data that `read_script` reads back as the same script."""
    return [_written(answer) for answer in script]


def _answer(reader: Reader, node: Node) -> Answer:
    if isinstance(node.value, str):
        return Answer(node.value)
    fields = reader.mapping(node, "an answer", ANSWER_KEYS)
    if node.value == {}:
        reader.refuse_empty(node, "an answer", 'write `say: ""` for silence')
    calls = reader.items(fields["call"], "call") if "call" in fields else []
    answer = Answer(
        say=_text(reader, fields.get("say"), "say"),
        calls=tuple(_call(reader, call) for call in calls),
        json=fields["json"].data() if "json" in fields else UNSET,
    )
    if cut := fields.get("cut"):
        is_flag = isinstance(cut.data(), bool)
        said = answer.say if is_flag else answer.say + _text(reader, cut, "cut")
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
    return _with_raw(reader, fields["raw"], answer) if "raw" in fields else answer


def _with_raw(reader: Reader, node: Node, answer: Answer) -> Answer:
    """It is the arguments of the call beside it, or a call with such arguments, or the body."""
    if isinstance(node.value, dict) and "name" in node.value:
        fields = reader.mapping(node, "raw", ("name", "args", "unoffered"))
        raw = _verbatim(fields["args"]) if "args" in fields else ""
        unoffered = reader.flag(fields.get("unoffered"), "unoffered")
        call = Call(reader.text(fields["name"], "name"), raw=raw, unoffered=unoffered)
        return replace(answer, calls=(*answer.calls, call))
    if len(answer.calls) == 1:
        return replace(answer, calls=(replace(answer.calls[0], raw=_verbatim(node)),))
    if replace(answer, status=200) != Answer():
        message = "raw stands alone, as the whole body, or inside the call that it belongs to"
        reader.refuse(node, message, safe=True)
    return replace(answer, raw=_verbatim(node))


def _call(reader: Reader, node: Node) -> Call:
    if isinstance(node.value, str):
        return Call(reader.text(node, "call"))
    fields = reader.mapping(node, "a call", CALL_KEYS)
    if isinstance(node.value, dict) and "name" not in fields:
        reader.refuse(node, "this call has no name", safe=True)
    if "args" in fields and not isinstance(fields["args"].value, dict):
        reader.wrong(fields["args"], "args", "a mapping (use `raw` to send anything else)")
    if "args" in fields and "raw" in fields:
        reader.refuse(node, "a call has args or raw, not both", safe=True)
    return Call(
        reader.text(fields.get("name"), "name"),
        fields["args"].data() if "args" in fields else {},
        _verbatim(fields["raw"]) if "raw" in fields else None,
        reader.flag(fields.get("unoffered"), "unoffered"),
    )


def _text(reader: Reader, node: Node | None, key: str) -> str:
    """Unlike most texts, it may be empty."""
    return node.value if node and isinstance(node.value, str) else reader.text(node, key)


def _verbatim(node: Node) -> str:
    return node.value if isinstance(node.value, str) else json.dumps(node.data())


def _written(answer: Answer) -> Any:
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
    return {key: value for key, value in fields.items() if value is not UNSET} or {"say": ""}
