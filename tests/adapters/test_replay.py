"""Recordings in place of an agent."""

import json

import pytest

from tests.adapters.scenarios import assert_errors, cases_for


def replay(path="logs.jsonl"):
    return f'[adapters.local]\ntype = "replay"\npath = "{path}"\n'


def recording(case, text="fine", input=None):
    return {"case": case, "turns": [{"input": input or case, "text": text}]}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_each_recording_is_one_trial_in_order_across_files(project):
    project.setup(cases_for("a"), config="k = 4", adapter=replay("logs/*"))
    windows = "\ufeff" + lines(recording("a"), recording("a", "bad")).replace("\n", "\r\n\r\n")
    project.write("logs/1.jsonl", windows.encode())
    project.write("logs/2.json", json.dumps([recording("a", "bad"), recording("a")], indent=2))
    assert project.run().json["cases"][0]["trials"] == ["pass", "fail", "fail", "pass"]


def test_recordings_that_do_not_fit_their_case_are_errors(project):
    causes = {
        "missing": "no recording",
        "too-few": "1 recording",
        "other-input": "something else",
        "longer": "2 turns",
        "no-turns": "never answers",
        "misspelt": "txet",
    }
    records = [
        recording("ok"),
        recording("other-input", input="something else"),
        {"case": "longer", "turns": recording("longer")["turns"] * 2},
        {"case": "no-turns", "turns": []},
        {"case": "misspelt", "turns": [{"input": "misspelt", "txet": "fine"}]},
    ]
    project.setup(cases_for([*causes, "ok"]), config="k = 2", adapter=replay())
    project.write("logs.jsonl", lines(*records, *records, recording("too-few")))
    assert_errors(project.run(), causes, ["ok"])


def test_a_case_without_inputs_sees_the_whole_recording(project):
    cases = """
        - {id: 7, require_text: [one, two], action: [look, book], state: {paid: true}}
        - {id: 8, forbid_action: look}
    """
    turns = [
        {"input": "a", "text": "one", "actions": ["look"], "state": {"paid": False}},
        {"input": "b", "text": "two", "actions": ["book"]},
    ]
    project.setup(cases, adapter=replay())
    records = [{"case": id, "turns": turns, "state": {"paid": True}} for id in (7, 8)]
    project.write("logs.jsonl", lines(*records))
    assert project.run().verdicts == {"7": "pass", "8": "fail"}


def test_every_damaged_line_is_refused_with_its_place(project):
    project.setup(cases_for("a"), adapter=replay())
    good = lines(recording("a")).encode()
    project.write("logs.jsonl", good + b'{"case": "a", "tur\n{"turns": []}\n{"case": "\xe9"}\n')
    result = project.run()
    places = [(problem["file"], problem["line"]) for problem in result.json["problems"]]
    assert (result.code, places) == (2, [("logs.jsonl", line) for line in (2, 3, 4)])


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["logs.jsonl", "logs.json"])
def test_any_line_ending_separates_recordings(project, name, ending):
    project.setup(cases_for("ab"), adapter=replay(name))
    project.write(name, lines(recording("a"), recording("b")).replace("\n", ending).encode())
    result = project.run()
    assert result.code == 0, result


def test_a_file_in_another_encoding_is_refused_once(project):
    project.setup(cases_for("a"), adapter=replay())
    project.write("logs.jsonl", lines(*[recording("a")] * 5).encode("utf-16"))
    result = project.run()
    assert (result.code, len(result.json["problems"])) == (2, 1), result
    assert "save the file as UTF-8" in result.messages


def test_a_path_that_matches_nothing_is_refused(project):
    result = project.setup(cases_for("a"), adapter=replay("logs/*.jsonl")).run()
    assert result.code == 2, result
    assert "logs/*.jsonl" in result.messages


def test_damage_in_a_json_list_is_refused_with_its_line(project):
    project.setup(cases_for("a"), adapter=replay("logs.json"))
    good = json.dumps(recording("a"))
    project.write("logs.json", f"[\n{good},\n{good[:-1]},,}},\n{good}\n]")
    result = project.run()
    assert (result.code, result.json["problems"][0]["line"]) == (2, 3), result


def test_recordings_beyond_k_are_trials_too(project):
    project.setup(cases_for("a"), adapter=replay())
    project.write("logs.jsonl", lines(recording("a"), recording("a", "bad")))
    result = project.run()
    assert (result.code, result.json["cases"][0]["trials"]) == (1, ["pass", "fail"]), result


def test_resume_notices_new_recordings_behind_a_variable(project):
    adapter = '[adapters.r]\ntype = "replay"\npath = "${LOGS}"'
    project.setup("{id: a, require_text: hi}", adapter=adapter)
    project.write("log.jsonl", '{"case": "a", "text": "hi"}')
    assert project.run(env={"LOGS": "log.jsonl"}).code == 0
    project.write("log.jsonl", '{"case": "a", "text": "no"}')
    assert project.run("--resume", env={"LOGS": "log.jsonl"}).code == 2


@pytest.mark.parametrize(
    ("mapping", "code", "says"),
    [
        ("", 3, "would go unseen"),
        ('actions = "`null`"', 0, ""),
        ('turns = "turns[::0]"', 2, "map.turns"),
    ],
)
def test_no_action_of_a_recording_goes_unseen(project, mapping, code, says):
    adapter = f'[adapters.r]\ntype = "replay"\npath = "log.jsonl"\nmap = {{ {mapping} }}'
    project.setup("{id: a, forbid_action: wipe}", adapter=adapter)
    project.write("log.jsonl", '{"case": "a", "turns": [{"actions": []}], "actions": ["wipe"]}')
    result = project.run()
    assert (result.code, says in result.messages) == (code, True), result
