"""What a tape answers, what it keeps of a trial, and what is pruned from it."""

import gzip
import hashlib
from types import SimpleNamespace

import pytest

from evalkit.core import secrets
from evalkit.core.cases import Case, Suite
from evalkit.core.errors import NoAnswer
from evalkit.providers.transport import HttpRequest, HttpResponse
from evalkit.runner.taping import drop_unused
from evalkit.suite.config import load_project
from evalkit.tapes.files import (
    TapedCall,
    TapedRequest,
    TapedTrial,
    change_tape,
    file_name,
    read_tape,
    taped_request,
    taped_response,
)
from evalkit.tapes.matching import Matcher, describe_difference, ignore_faults
from evalkit.tapes.modes import PLACEHOLDER_KEY, Taping, is_real_key
from evalkit.tapes.replay import Recorder, Replayer
from evalkit.tapes.source import Miss

JSON = "application/json"


def request(body=b"{}", path="/a", method="POST", provider="openai", headers=()):
    return HttpRequest(provider, method, path, list(headers), body)


def call(body=b"{}", answer=b"1"):
    return TapedCall.of(taped_request(request(body)), taped_response(200, JSON, answer))


def model(body=b"9", status=200, headers=(("Content-Type", JSON),)):
    return lambda _: HttpResponse(status, list(headers), (chunk for chunk in [body]))


def ask(source, sent, upstream=None):
    return b"".join(source.answer(sent, upstream).chunks)


def recorded(sent, upstream=None, tape=(), is_whole=True, **options):
    """Returns each pair of calls and unused calls that a trial hands over to be kept."""
    kept = []
    recorder = Recorder(lambda *pair: kept.append(pair), tape, **options)
    for body in sent:
        ask(recorder, request(body), upstream)
    recorder.finish(is_whole=is_whole)
    return kept


def test_the_same_body_at_another_address_is_a_miss():
    assert ask(Replayer([call()]), request()) == b"1"
    for other in ({"path": "/b"}, {"path": "/a?n=2"}, {"method": "PUT"}, {"provider": "gemini"}):
        with pytest.raises(Miss, match="the address: recorded POST openai /a, sent "):
            ask(Replayer([call()]), request(**other))


def test_pruning_keeps_trials_up_to_k(project):
    home = load_project(project.setup("{id: a, input: a, require_text: a}").root)
    tape = Taping("update", str(home.root))
    held = [TapedTrial(adapter="local", trial=n, calls=[]) for n in (1, 2, 3)]
    held += [TapedTrial(adapter="gone", trial=1, calls=[])]
    held += [TapedTrial(adapter="local", trial=1, judge=True, calls=[])]
    for case in ("a", "removed", "sealed"):
        change_tape(tape.folder, case, lambda _: held)
    job = SimpleNamespace(adapter=SimpleNamespace(name="local"), judge=None, tape=tape)
    drop_unused(home, Suite((Case("a", k=2), Case("sealed", split="holdout")), ()), job)
    assert read_tape(tape.folder / file_name("a")) == held[:2]
    assert [path.name for path in tape.folder.iterdir()] == ["a.tape.json"]


def test_an_answer_that_an_old_release_filtered_is_a_miss_with_the_remedy():
    said = call(answer=b'"in [holdout]"')
    assert ask(Replayer([said]), request()) == b'"in [holdout]"'
    replayer = Replayer([TapedCall(said.request, said.response)])
    with pytest.raises(Miss, match="in place of what the model said; record it again"):
        ask(replayer, request())
    assert replayer.has_missed


def test_a_miss_is_numbered_and_the_first_one_is_the_trials():
    replayer = Replayer([call(b'{"q": 1}'), call(b'{"q": 2}')], name="a.tape")
    ask(replayer, request(b'{"q": 1}'))
    for body in (b'{"q": 3}', b'{"q": 4}'):
        with pytest.raises(Miss):
            ask(replayer, request(body))
    says = "request 2 to the model is not in a.tape. .* request 2, in\n  q: recorded 2, sent 3\n"
    with pytest.raises(Miss, match=says):
        replayer.finish(is_whole=True)
    with pytest.raises(Miss, match=r"request 1 .* which holds none; record it"):
        ask(Replayer([]), request())


def test_requests_outside_trials_may_repeat_and_are_kept_once():
    replayer = Replayer([call()], repeats=True)
    assert [ask(replayer, request()) for _ in range(2)] == [b"1", b"1"]
    assert recorded([b"{}", b"{}"], model(b"1"), repeats=True) == [([call()], [])]
    assert recorded([b"{}", b"{}"], model(b"1")) == [([call(), call()], [])]


def test_a_trial_hands_over_what_it_used_and_what_it_did_not():
    one, two, three = tape = [call(b"1"), call(b"2"), call(b"3")]
    assert recorded([b"2", b"1"], tape=tape) == [([one, two], [three])]
    assert recorded([b"2", b"4"], model(b"1"), tape) == [([two, call(b"4")], [one, three])]
    assert recorded([b"1"], tape=tape, is_whole=False) == []


@pytest.mark.parametrize("status", [199, 200, 299, 300, 400, 403, 404, 413, 422, 500])
def test_only_answers_about_the_request_are_kept(status):
    is_kept = status in (200, 299, 400, 404, 413, 422)
    assert bool(recorded([b"{}"], model(status=status))) is is_kept


def test_a_compressed_answer_is_kept_plain_and_a_damaged_one_is_an_error():
    headers = [("Content-Type", JSON), ("Content-Encoding", "gzip")]
    assert recorded([b"{}"], model(gzip.compress(b"1"), headers=headers)) == [([call()], [])]
    with pytest.raises(NoAnswer, match="cannot be taped"):
        recorded([b"{}"], model(b"not gzip at all", headers=headers))


def test_a_replayed_answer_has_its_status_type_and_length():
    answer = taped_response(404, JSON, b'{"a": 1}\n').replayed()
    assert answer.status == 404
    assert answer.headers == [("Content-Type", JSON), ("Content-Length", "9")]
    assert taped_response(200, "", b"").replayed().headers == [("Content-Length", "0")]


def test_an_upload_is_hashed_without_its_boundary():
    kind = [("Content-Type", 'multipart/form-data; boundary="xyz"')]
    hashed = {"bytes": 6, "sha256": hashlib.sha256(b"--data").hexdigest()}
    sent = request(b"--xyzdata", "/a?key=none&n=1", headers=kind)
    assert taped_request(sent) == TapedRequest("POST openai /a?n=1", hashed)
    assert taped_request(request(b"")).body is None


def test_a_tape_is_sorted_written_only_if_it_changes_and_removed_when_empty(tmp_path):
    held = [TapedTrial(adapter="a", trial=n, calls=[call()]) for n in (1, 2)]
    path = tmp_path / file_name("a")
    change_tape(tmp_path, "a", lambda _: held[::-1])
    assert read_tape(path) == held
    path.write_bytes(marked := path.read_bytes() + b"\n")
    change_tape(tmp_path, "a", lambda old: old[::-1])
    assert path.read_bytes() == marked
    change_tape(tmp_path, "a", lambda _: [])
    assert not path.exists() and read_tape(path) == []


def test_what_varies_by_itself_is_not_compared():
    leaves = Matcher([r"\d{10}"]).leaves
    assert leaves({"prompt_cache_key": "a", "at": 10**9}) == leaves({"at": 2 * 10**9})
    assert leaves({"a": {"prompt_cache_key": "a"}}) != leaves({"a": {"prompt_cache_key": "b"}})
    assert leaves({"previous_response_id": "a"}) == leaves({"previous_response_id": "b"})
    assert leaves({"tools": [{"id": "a"}]}) != leaves({"tools": [{"id": "b"}]})
    assert len(ignore_faults(["a.b", r"\d+", "("])) == 1


def test_a_difference_shows_three_fields_and_counts_the_rest():
    leaves = Matcher().leaves
    assert describe_difference(leaves({"a": 1, "e": 1}), leaves(dict.fromkeys("abcd", 2))) == [
        "a: recorded 1, sent 2",
        "b: recorded nothing, sent 2",
        "c: recorded nothing, sent 2",
        "and 2 more",
    ]


def test_modes():
    modes = ("off", "replay", "update", "record")
    assert [Taping(mode).reads for mode in modes] == [False, True, True, False]
    assert [mode for mode in modes if Taping(mode, is_named=True).forbids_calls] == ["replay"]
    assert not Taping("replay").forbids_calls
    assert [is_real_key(key) for key in ("k" * 11, "k" * 12, PLACEHOLDER_KEY)] == [0, 1, 0]


@pytest.mark.parametrize("name", ["Authorization", "x-api-key", "x-goog-api-key", "api-key"])
def test_a_key_in_any_header_is_hidden_in_the_body(name, monkeypatch):
    for field, empty in (("_values", {}), ("_placeholders", {}), ("_pattern", None)):
        monkeypatch.setattr(secrets, field, empty)
    sent = request(b'"sk-0123456789abcdef"', headers=[(name, "sk-0123456789abcdef")])
    assert taped_request(sent).body == "${OPENAI_API_KEY}"


def test_a_long_id_is_cut_where_it_always_was_or_its_tape_would_be_lost():
    assert file_name("a" * 80) == f"{'a' * 80}.tape.json"
    assert file_name("a" * 81).startswith(f"{'a' * 80}+")
