import html
import json
from urllib.parse import quote, quote_plus

import pytest

from evalkit.core import secrets
from evalkit.core.wording import excerpt

SECRET = 'zq81/é<"&\\+ \t😀=Wv93'
ECHOES = {
    "plain": str,
    "repr": lambda text: repr(text)[1:-1],
    "ascii": lambda text: ascii(text)[1:-1],
    "bytes": lambda text: repr(text.encode())[2:-1],
    "json": lambda text: json.dumps(text)[1:-1],
    "json-in-json": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    "php": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "dotnet": lambda text: json.dumps(text)[1:-1].replace("<", "\\u003C").replace("z", "\\u007a"),
    "html": html.escape,
    "html-numbers": lambda text: "".join(f"&#{ord(each)};" for each in text),
    "html-hex": lambda text: html.escape(text).replace("/", "&#x2F;").replace("=", "&#x003d;"),
    "url": quote,
    "form": quote_plus,
}


@pytest.fixture(autouse=True)
def own_register(monkeypatch):
    for name, empty in (("_values", {}), ("_placeholders", {}), ("_pattern", None)):
        monkeypatch.setattr(secrets, name, empty)
    secrets.register("KEY", SECRET)


@pytest.mark.parametrize("echo", ECHOES.values(), ids=ECHOES)
def test_an_echo_is_hidden_however_it_is_escaped(echo):
    assert secrets.hide(f"bad key {echo(SECRET)}.") == "bad key ${KEY}."


def test_it_is_hidden_before_white_space_is_squeezed():
    assert excerpt(f"bad\n key {SECRET}") == "bad key ${KEY}"


def test_hiding_reaches_all_data_and_can_be_undone():
    secrets.register("LONGER", f"{SECRET}-2\n")
    secrets.register("PART", "LONG")
    data = {1: (SECRET,), SECRET: [f"{SECRET}-2\n", None]}
    hidden = secrets.hide_in(data)
    assert hidden == secrets.hide_in(hidden) == {1: ("${KEY}",), "${KEY}": ["${LONGER}", None]}
    assert secrets.restore_in(hidden) == data


def test_a_value_need_not_be_utf8():
    secrets.register("RAW", "abcd\udcff")
    assert secrets.hide("abcd%FF") == "${RAW}"
