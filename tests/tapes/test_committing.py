"""What lets a team commit its tapes: they match elsewhere, hold no secret, and stay small."""

import json
from datetime import datetime
from pathlib import Path
from uuid import uuid4

import pytest

from evalkit.tapes.files import read_tape
from evalkit.tapes.replay import Recorder, Replayer
from evalkit.tapes.source import Miss
from evalkit.tapes.varying import Varying
from tests.tapes.test_matching import DELTA, DONE, EVENTS, ask, model, record, through_a_file


def test_todays_values_match_and_come_back_in_a_stream():
    def body(folder, session):
        return {"system": f"In {folder}/a, {session} began at {datetime.now().isoformat()}."}

    kept = []
    recorder = Recorder(lambda calls, _: kept.extend(calls), varying=Varying(["/no/one"]))
    ask(
        recorder,
        body("/no/one", uuid4()),
        model(DELTA % "/no/o" + DELTA % "ne/a" + DONE, kind=EVENTS),
    )
    recorder.finish(is_whole=True)
    assert b'"/no/two"' in ask(
        Replayer(kept, varying=Varying(["/no/two"])), body("/no/two", uuid4())
    )
    given = str(uuid4())
    with pytest.raises(Miss):
        ask(Replayer(kept, varying=Varying(["/no/two"], given)), body("/no/two", given))


def test_tokens_are_replaced_and_may_rotate(tmp_path):
    def body(letter):
        return {"q": f"ghp_{letter * 36} at postgres://me:{letter * 9}@db/x"}

    tape = through_a_file(tmp_path, record((body("q"), model('{"access_token": "qqqq1234qqqq"}'))))
    assert "qqqq" not in (tmp_path / "a.tape.json").read_text()
    assert json.loads(ask(Replayer(tape), body("z"))) == {"access_token": "HIDDEN000000"}


def conversation(turns):
    said = [{"role": "user", "content": f"Question {n}"} for n in range(turns)]
    rest = {"system": "Be kind. " * 40}
    return record(*(({"messages": said[: n + 1], **rest}, model("1")) for n in range(turns)))


def test_200_turns_take_ten_times_the_room_of_20(tmp_path):
    sizes = []
    for calls in (conversation(20), conversation(200)):
        assert through_a_file(tmp_path, calls) == calls
        sizes.append((tmp_path / "a.tape.json").stat().st_size)
    assert sizes[1] < 11 * sizes[0]


def test_a_tape_of_format_2_still_opens():
    (trial,) = read_tape(Path(__file__).parents[1] / "formats/tapes-2/a.tape.json.kept")
    assert trial.calls == conversation(3)


def test_parallel_results_match_in_any_order_but_not_for_another_call():
    def body(*results):
        answers = [{"tool_call_id": call, "content": said} for call, said in results]
        return {"messages": [{"tool_calls": [{"id": "x"}, {"id": "y"}]}, *answers]}

    tape = record((body(("x", "a"), ("y", "b")), model("1")))
    assert ask(Replayer(tape), body(("y", "b"), ("x", "a"))) == b"1"
    with pytest.raises(Miss):
        ask(Replayer(tape), body(("y", "a"), ("x", "b")))
