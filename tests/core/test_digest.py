import hashlib

from evalkit.core.cases import Assertion, Case, Turn
from evalkit.core.formats import digest


def case(text="hi", wanted="hello", line=1):
    claim = Assertion("a:require_text", "require_text", wanted, "a.yaml", line)
    return Case(id="a", turns=(Turn(text, line=line),), assertions=(claim,), line=line)


def test_a_digest_is_sha256_of_sorted_compact_json():
    wanted = hashlib.sha256('{"a":"é","b":[1]}'.encode()).hexdigest()[:16]
    assert digest({"b": [1], "a": "é"}) == wanted


def test_moving_a_case_keeps_its_digests():
    assert case(line=9).content_digest() == case().content_digest()


def test_only_what_the_agent_is_given_changes_the_script():
    assert case(wanted="bye").content_digest() != case().content_digest()
    assert case(wanted="bye").script_digest() == case().script_digest()
    assert case(text="bye").script_digest() != case().script_digest()
