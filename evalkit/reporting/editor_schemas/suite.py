"""The schemas of case files and probe files."""

from evalkit.assertions import placeholders, rubrics, validate
from evalkit.assertions.actions import LONG_FORM_KEYS
from evalkit.assertions.values import OPERATORS
from evalkit.model.case import SPLITS
from evalkit.model.limits import MAX_K
from evalkit.model.observation import STATUSES
from evalkit.proof.probes.files import EDIT_KEYS, PROBE_KEYS
from evalkit.reporting.editor_schemas.parts import (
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
from evalkit.suite import keys

_CONTENT_PARTS = {"type": "array", "minItems": 1, "items": {"type": "object", "required": ["type"]}}


def cases_schema() -> Schema:
    trials = {"type": "integer", "minimum": 1, "maximum": MAX_K}
    stub = {"status": choice(STATUSES), "result": ANYTHING, "args": ref("value")}
    texts = ("id", "origin", "skip", "allow_decoys", "allow_leak", "says", "when", "each")
    shapes = {
        **_assertions(),
        **dict.fromkeys(texts, TEXT),
        "input": {"anyOf": [text_or(ANYTHING), _CONTENT_PARTS]},
        "given": ANYTHING,
        "expected": ANYTHING,
        "tools": mapping_of(one_or_list(closed(keys.STUB_KEYS, stub))),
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
            "text": _text_matcher(),
            "value": _value_matcher(),
            "action": _action_matcher(),
        },
    }


def probes_schema() -> Schema:
    edit = closed(EDIT_KEYS, dict.fromkeys(EDIT_KEYS, TEXT), *EDIT_KEYS)
    shapes = {
        **dict.fromkeys(("id", "says", "output"), TEXT),
        "edits": one_or_list(edit),
        "env": mapping_of(TEXT),
        "breaks": one_or_list(TEXT),
    }
    probe = closed(PROBE_KEYS, shapes, "id", "breaks") | having_any(("edits", "env"))
    return {**one_or_list(ref("probe"), least=0), "definitions": {"probe": probe}}


def _assertions() -> dict[str, Schema]:
    actions = one_or_list(ref("action"), least=0)
    choices = {key: choice(words) for key, words in validate.CHOICES.items()}
    long_form = closed(LONG_FORM_KEYS, {"is": actions, "among": actions, **choices}, "is")
    rubric = dict.fromkeys(rubrics.KEYS, one_or_list(TEXT)) | {"rubric": TEXT}
    return {
        **dict.fromkeys(keys.TEXT_KEYS, one_or_list(ref("text"))),
        **dict.fromkeys(keys.PATH_KEYS, mapping_of(ref("value"))),
        **dict.fromkeys(("require_action", "forbid_action"), one_or_list(ref("action"))),
        **dict.fromkeys(("expr", "python"), one_or_list(TEXT)),
        "json": ref("value"),
        "schema": {"type": ["string", "object", "boolean"]},
        "action": {"if": having_any(LONG_FORM_KEYS), "then": long_form, "else": actions},
        "judge": one_or_list(text_or(closed(rubrics.KEYS, rubric, "rubric"))),
        "builtin": one_or_list(choice([placeholders.NAME])),
    }


def _text_matcher() -> Schema:
    count = {"type": "integer", "minimum": 0}
    bounds = {"min": count, "max": count}
    shapes = {
        **dict.fromkeys(("contains", "word", "equals", "number", "regex"), TEXT),
        "any": {"type": "array", "items": ref("text"), "minItems": 1},
        "case_sensitive": FLAG,
        "times": {"if": {"type": "object"}, "then": closed(bounds, bounds), "else": count},
    }
    return text_or(closed(validate.TEXT_KEYS, shapes))


def _value_matcher() -> Schema:
    """Any data, in which a key that starts with a dollar sign is an operator."""
    return {
        "items": ref("value"),
        "properties": dict.fromkeys((*OPERATORS, *validate.DATA_KEYS), ref("value")),
        "patternProperties": {"^([^$]|$)": ref("value")},
        "additionalProperties": False,
    }


def _action_matcher() -> Schema:
    shapes = {
        **dict.fromkeys(validate.ACTION_KEYS, ref("value")),
        "$not": ref("action"),
        "$in": {"type": "array", "items": ref("action"), "minItems": 1},
        "$any": {"const": True},
    }
    return text_or(closed(shapes, shapes))
