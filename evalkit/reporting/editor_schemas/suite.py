"""The schemas of case files and probe files."""

from evalkit.assertions.registry import KINDS, kind_named
from evalkit.model.case import SPLITS
from evalkit.model.limits import MAX_K
from evalkit.model.observation import STATUSES
from evalkit.model.user import MAX_TURNS
from evalkit.proof.probes.files import EDIT_KEYS, PROBE_KEYS
from evalkit.suite import keys
from evalkit.syntax.shapes import (
    ANYTHING,
    FLAG,
    TEXT,
    Schema,
    choice,
    closed,
    having_any,
    mapping_of,
    one_or_list,
    ref,
    text_or,
)

_CONTENT_PARTS = {"type": "array", "minItems": 1, "items": {"type": "object", "required": ["type"]}}


def cases_schema() -> Schema:
    kinds = [kind_named(name) for name in KINDS]
    trials = {"type": "integer", "minimum": 1, "maximum": MAX_K}
    stub = {"status": choice(STATUSES), "result": ANYTHING, "args": ref("value"), "optional": FLAG}
    texts = ("id", "origin", "skip", "allow_decoys", "allow_leak", "says", "when", "each")
    call = {"name": TEXT, "args": {"type": "object"}, "raw": ANYTHING, "unoffered": FLAG}
    answer = {
        "say": TEXT,
        "call": one_or_list(text_or(closed(keys.CALL_KEYS, call, "name"))),
        "json": ANYTHING,
        "cut": TEXT,
        "status": {"type": "integer", "minimum": 400, "maximum": 599},
        "raw": ANYTHING,
    }
    said = {"anyOf": [text_or(ANYTHING), _CONTENT_PARTS]}
    user = {
        **dict.fromkeys(("goal", "persona", "until"), TEXT),
        "opening": said,
        "answers": one_or_list(closed(keys.CUE_KEYS, {"when": ref("text"), "say": said}, "say")),
        "max_turns": {"type": "integer", "minimum": 1, "maximum": MAX_TURNS},
    }
    shapes = {
        **{kind.name: kind.shape() for kind in kinds},
        **dict.fromkeys(texts, TEXT),
        "input": said,
        "user": closed(keys.USER_KEYS, user),
        "given": ANYTHING,
        "expected": ANYTHING,
        "tools": mapping_of(one_or_list(closed(keys.STUB_KEYS, stub))),
        "model": one_or_list(text_or(closed(keys.ANSWER_KEYS, answer)), least=0),
        "trusts_model": TEXT,
        "tags": one_or_list(TEXT, least=0),
        "split": choice(SPLITS),
        "k": trials,
        "min_pass": trials,
        "turns": one_or_list(ref("turn")),
        "invariants_only": FLAG,
        "at": choice(("turn", "end")),
        "max_violation_rate": {"type": "number", "minimum": 0, "maximum": 1},
        "defaults": ref("case"),
        "cases": one_or_list(ref("case")),
        "invariants": one_or_list(ref("invariant")),
    }
    return {
        "if": having_any(keys.FILE_KEYS),
        "then": closed(keys.FILE_KEYS, shapes),
        "else": one_or_list(ref("case"), least=0),
        "definitions": {
            "case": closed(keys.CASE_KEYS, shapes),
            "turn": closed(keys.TURN_KEYS, shapes, "input"),
            "invariant": closed(keys.INVARIANT_KEYS, shapes) | having_any(("id", "builtin")),
            **{name: shape for kind in kinds for name, shape in kind.definitions().items()},
        },
    }


def probes_schema() -> Schema:
    edit = closed(EDIT_KEYS, dict.fromkeys(EDIT_KEYS, TEXT), *EDIT_KEYS)
    shapes = {
        **dict.fromkeys(("id", "says", "output"), TEXT),
        "edits": one_or_list(edit),
        "env": mapping_of(TEXT),
        "breaks": one_or_list(TEXT),
        "run": {"type": "array", "items": TEXT, "minItems": 1},
    }
    probe = closed(PROBE_KEYS, shapes, "id", "breaks") | having_any(("edits", "env"))
    return {**one_or_list(ref("probe"), least=0), "definitions": {"probe": probe}}
