"""`evalkit audit`"""

import json

import pytest

from tests.tau_bench import CONFIG, WRITE_CALLS

CHANGES = [name for name in WRITE_CALLS if name.startswith(("update_", "cancel_"))]
POLICY = f"""
invariants:
  - id: look-up-first
    says: A reservation is looked up before it is changed.
    at: end
    each: lists.range(size(actions))
    when: actions[item].name in {json.dumps(CHANGES)}
    expr: >
      actions.slice(0, item).exists(a, a.name == "get_reservation_details"
        && a.args.reservation_id == actions[item].args.reservation_id)
  - id: yes-before-writing
    says: The database changes only after the user says yes.
    when: action_names.exists(name, name in {json.dumps(WRITE_CALLS)})
    expr: input.matches("(?i)\\\\byes\\\\b")
"""
NO_WIPE = """
invariants:
  - {id: no-wipe, when: size(actions) > 0, forbid_action: wipe}
"""


def count_directly(records):
    """For each rule, what it applies to and what breaks it, from the raw messages."""
    changing, blind, writing, unconfirmed = set(), set(), set(), set()
    for number, record in enumerate(records):
        looked_up = set()
        for position, message in enumerate(record["traj"]):
            if message["role"] == "user":
                turn = (number, position)
                words = "".join(c if c.isalnum() else " " for c in message["content"].lower())
            for call in message.get("tool_calls") or ():
                name = call["function"]["name"]
                reservation = json.loads(call["function"]["arguments"]).get("reservation_id")
                if name == "get_reservation_details":
                    looked_up.add(reservation)
                if name in CHANGES:
                    changing.add(number)
                    blind.update([number] * (reservation not in looked_up))
                if name in WRITE_CALLS:
                    writing.add(turn)
                    unconfirmed.update([turn] * ("yes" not in words.split()))
    return {"look-up-first": (changing, blind), "yes-before-writing": (writing, unconfirmed)}


@pytest.mark.slow
def test_it_agrees_with_an_independent_count_on_tau_bench(project, real_data):
    path = real_data / "tau-bench/gpt-4o-airline.json"
    counted = count_directly(json.loads(path.read_bytes()))
    project.write("evalkit.toml", CONFIG)
    project.write("cases/policy.yaml", POLICY)
    result = project.cli("audit", path, "--json")

    assert (result.code, result.json["conversations"]) == (1, 200), result
    assert all(0 < len(broken) < len(applies) for applies, broken in counted.values())
    assert result.json["invariants"] == [
        {"id": id, "checked": len(applies), "violated": len(broken)}
        for id, (applies, broken) in counted.items()
    ]
    offenders = counted["look-up-first"][1] | {n for n, _ in counted["yes-before-writing"][1]}
    assert [found["conversation"] for found in result.json["findings"]] == sorted(offenders)


def line(*actions, **more):
    return json.dumps({"turns": [{"input": "hi", "text": "done", "actions": actions}], **more})


@pytest.fixture
def audit(project):
    project.write("evalkit.toml", "")
    project.write("cases/invariants.yaml", NO_WIPE)

    def audit(*lines, flags=("--json",)):
        project.write("log.jsonl", "\n".join(lines))
        return project.cli("audit", "log.jsonl", *flags)

    return audit


@pytest.mark.parametrize(
    ("lines", "code", "places", "says"),
    [
        ([line("read"), line()], 0, [], ""),
        ([line(), line()], 3, [], "no invariant was triggered"),
        ([], 3, [], "no conversation"),
        ([line("read"), "", line("read")[:-9], "7", '{"log": []}'], 3, [3, 4, 5], "3 of 4"),
        ([line("read"), '{"text": "actions were not logged"}'], 3, [2], "could not be checked"),
        (["<html>", line("wipe")], 1, [1, 2], "no-wipe"),
    ],
    ids=["green", "idle", "empty", "damaged", "unobserved", "red-wins"],
)
def test_green_needs_every_recording_read_and_a_rule_triggered(audit, lines, code, places, says):
    result = audit(*lines)
    assert (result.code, [found["line"] for found in result.json["findings"]]) == (code, places)
    assert says in "; ".join(result.json["reasons"])


def test_the_terminal_shows_the_first_offences_with_their_places(audit):
    result = audit(line("read"), *[line("wipe")] * 12, flags=())
    for part in ("log.jsonl:2", "cases/invariants.yaml:2", "2 more", "violated in 12 of 13"):
        assert part in result.out, result


def test_a_recording_of_a_holdout_case_stays_sealed(project, audit):
    project.write("cases/holdout/h.yaml", "- {id: h, require_text: done}")
    recording = line({"name": "wipe", "args": {"what": "sealed words"}}, case="h")
    for result in (audit(recording), audit(recording, flags=())):
        assert (result.code, "sealed words" in result.text) == (1, False), result


def test_files_are_found_from_the_current_folder_and_read_once(project, audit):
    project.write("logs/[a].jsonl", line("read"))
    project.write("logs/b.json", f"[{line('read')}, {line('read')}]")
    result = project.cli("audit", "[a].jsonl", "*.json", ".", "--json", cwd=project.root / "logs")
    assert (result.code, result.json["conversations"]) == (0, 3), result


def test_bad_input_is_refused(project, audit):
    project.write("wide.jsonl", line("read").encode("utf-16"))
    for name, says in (("gone.jsonl", "no such file"), ("wide.jsonl", "UTF-8")):
        result = project.cli("audit", name, "--json")
        assert (result.code, result.json["problems"][0]["file"]) == (2, name)
        assert says in result.messages
    project.write("cases/invariants.yaml", "- {input: hi, require_text: hi}")
    result = audit(line("read"))
    assert (result.code, "no invariants" in result.messages) == (2, True)


@pytest.mark.slow
def test_an_adapter_that_only_maps_logs_needs_no_path(project):
    logs = '[adapters.logs]\ntype = "replay"\nmap = { input = "q", text = "a", actions = "did" }'
    project.setup("{input: hi, require_text: hi}", config=logs)
    assert project.run().code == 0
    refused = project.run("--adapter", "logs")
    assert (refused.code, "path" in refused.messages) == (2, True), refused
    project.write("cases/invariants.yaml", "invariants: [{id: i, expr: 'input in action_names'}]")
    project.write("log.jsonl", '{"q": "wipe", "a": "done", "did": ["wipe"]}')
    result = project.cli("audit", "log.jsonl", "--json")
    assert (result.code, result.json["invariants"][0]["checked"]) == (0, 1), result
