import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.core.errors import Refused
from evalkit.core.limits import MAX_FILE_BYTES
from evalkit.suite.documents import SUFFIXES
from evalkit.syntax.text_files import read_text


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("bom", ["", "\ufeff"])
def test_a_bom_and_line_endings_make_no_difference(tmp_path, bom, ending):
    (tmp_path / "a").write_bytes(f"{bom}好{ending}b".encode())
    assert read_text(tmp_path / "a", "a") == "好\nb"


@pytest.mark.parametrize(
    ("encoding", "line"), [("utf-16", 1), ("utf-16-le", 2), ("cp1252", 2), ("gbk", 2)]
)
def test_other_encodings_are_refused(read, encoding, line):
    read("csv", "input\ncafé".encode(encoding)).refused((line, "Save it as UTF-8"))


def test_nul_bytes_are_refused(read):
    read("yaml", "a: b".encode("utf-16-le")).refused((1, "NUL"))


def test_what_is_missing_endless_or_too_large_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "large").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    for name, words in {"gone": "cannot be read", "pipe": "regular", "large": "64 MB"}.items():
        with pytest.raises(Refused, match=words):
            read_text(tmp_path / name, name)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_empty_file_holds_nothing(read, suffix):
    assert read(suffix[1:].upper(), "").data == []


SYNTAX = [*"\n\n\t ,,;\"'{}[]:-#&*!%|>?\\1a好", ": ", "- ", "<<", "&a ", "*a", "---\n", "\\ud800"]
WORDS = ["id", "turn", "input", "action", "state.a", "given", "given.a", "sep=", "{number:", "NaN"]
HEADERS = ["", "id,turn,input,action,given,given.a\n", "require_text;tools;tags\n"]
NEAR_MISSES = st.builds(
    lambda header, parts: header + "".join(parts),
    st.sampled_from(HEADERS),
    st.lists(st.sampled_from(SYNTAX + WORDS), max_size=40),
)


@settings(max_examples=150)
@given(content=st.binary() | st.text() | NEAR_MISSES)
def test_any_bytes_give_nodes_or_problems(read, content):
    for suffix in SUFFIXES:
        reading = read(suffix[1:], content)
        assert all(node.line >= 1 for node in reading.nodes)
        assert all(p.file == f"cases{suffix}" and p.message.encode() for p in reading.problems)
