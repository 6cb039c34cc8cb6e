"""A fuzzed model's arguments follow what the conversation has shown."""

import json
from random import Random

from evalkit.core.cases import ScriptedAnswer, ScriptedCall, Turn
from evalkit.proof.fuzzing.answers import shrink_answers
from evalkit.proof.fuzzing.arguments import Arguments, ProjectValues, SchemaExamples
from evalkit.proof.fuzzing.scenarios import Scenario, temporary_hypothesis_home
from evalkit.proof.fuzzing.shown import read

TEXT = {"type": "string"}


def made(properties, *texts):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    known = [*map(read, texts)], [], {}
    arguments = Arguments(ProjectValues([], [], ""), SchemaExamples(1), Random(1), *known)
    with temporary_hypothesis_home():
        return [arguments.fresh(schema) for _ in range(100)]


def test_an_id_in_prose_is_found_by_the_shape_of_its_example():
    code = TEXT | {"description": "Such as '#B00000'."}
    calls = made({"booking_id": code}, "I paid 40 on 2024-01-02 for #B71234, seat 12.")
    assert calls.count({"booking_id": "#B71234"}) > 70


def test_values_of_one_record_go_together():
    rooms = [{"hotelId": f"h{n}", "room": {"id": f"r{n}"}} for n in range(4)]
    calls = made({"hotel_id": TEXT, "room_id": TEXT}, *map(json.dumps, rooms))
    assert sum(calls.count({"hotel_id": f"h{n}", "room_id": f"r{n}"}) for n in range(4)) > 45


def test_geminis_spelling_of_a_schema_is_understood():
    seats = {"type": "ARRAY", "minItems": "1", "items": {"type": "STRING"}}
    lists = [call["seat_ids"] for call in made({"seat_ids": seats}, "{'seats': ['4A', '9C']}")]
    assert all(lists) and ["4A", "9C"] in lists


def test_a_long_script_shrinks_in_few_conversations():
    answers = tuple(ScriptedAnswer(calls=(ScriptedCall(f"t{n}", {}),)) for n in range(30))
    tried, kept = [], []

    def attempt(script):
        tried.append(script)
        names = [call.name for answer in script.turns[0].model for call in answer.calls]
        if {"t3", "t14", "t27"} <= set(names):
            kept.append(names)
            return script
        return None

    shrink_answers(Scenario((Turn("Go.", model=answers),), None, {}), [], attempt)
    assert kept[-1] == ["t3", "t14", "t27"] and len(tried) <= 60
