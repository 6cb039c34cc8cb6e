"""Any bytes, as a document or as a cited file, give a result or a refusal."""

import os
import sys

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from evalkit.core.errors import Refused
from evalkit.evidence.report import for_storing
from tests.evidence.samples import FILES, configured, report_on, searching, write_samples
from tests.evidence.test_finding_any_text import MARKS, WHOLE, WORDS
from tests.support import Project

CITED = [*FILES, "notes.md"]
OF_DOCUMENTS = [*MARKS, *WORDS, *WHOLE, "%ff", "../", "/", "`src/gate.py · ", "](src/gate.py"]
OF_CODE = [*"\"'`#{}[](),:=\\\n\r\t\f\0 \ufeff\u2028\x85", '"""', "/*", "//", "- ", "? ", "---\n"]
OF_CODE += ["&a ", "*a", "<<: ", "!!binary ", "\\ud800", "9" * 5000, "class Gate", "server", "见"]
ANCHORS = ["class Gate", "Gate.budget", "server.hosts[0]", "server", "def", "a/见", "x L2", "L2"]


def any_bytes(pieces):
    """Raw bytes are seldom UTF-8, so most inputs are made of the pieces that a reader looks for."""
    known = st.sampled_from([piece.encode(errors="surrogatepass") for piece in pieces])
    text = st.text(max_size=2).map(str.encode)
    return st.lists(known | text, max_size=30).map(b"".join) | st.binary(max_size=40)


def is_text(content, nuls_allowed=0):
    return content.decode(errors="ignore").encode() == content and content.count(0) <= nuls_allowed


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_samples(Project(tmp_path_factory.mktemp("any_bytes")))


@pytest.mark.slow
@searching(150)
@given(st.lists(any_bytes([p for p in OF_DOCUMENTS if p not in "\0\ud800"]), max_size=3))
@example([b"`src/gate.py \xc2\xb7 \0` \xed\xa0\x80"])
@example(["[a · b](src/%00%ff/a.py#L1) [a.py · b](//) [a.py · b](/) `. · a`".encode()])
def test_any_document(project, parts):
    content = b"".join(parts)
    path = project.write("notes.md", content)
    try:
        report = report_on(project, "notes.md", fix=True)
    except Refused as refusal:
        assert not is_text(content)
        assert [problem.file for problem in refusal.problems] == ["notes.md"]
    else:
        stored = msgspec.json.encode(for_storing(configured(project), report))
        assert msgspec.json.decode(stored, type=type(report)).citations == report.citations
    assert path.read_bytes().translate(None, b"0123456789") == content.translate(
        None, b"0123456789"
    )


@pytest.mark.slow
@searching(150)
@given(st.sampled_from(CITED), any_bytes(OF_CODE), st.integers(0, 200), st.booleans())
def test_any_cited_file(project, sample, noise, at, is_alone):
    valid = b"" if is_alone else FILES.get(sample, "").encode()
    content = valid[:at] + noise + valid[at:]
    project.write(f"cited/{sample}", content)
    project.write("notes.md", "".join(f"`cited/{sample} · {anchor}`\n" for anchor in ANCHORS))
    citations = report_on(project, "notes.md").citations
    unverifiable = [citation.status == "unverifiable" for citation in citations]
    assert unverifiable == [not is_text(content, len(content) // 4)] * len(ANCHORS)
    assert msgspec.json.encode(citations)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_a_files_name_need_not_be_utf_8(tmp_path):
    project, folder = Project(tmp_path), os.fsdecode(b"caf\xe9")
    project.write(f"{folder}/a.py", "def settle_invoice(): ...")
    project.write(f"{folder}/a.md", "[a.py · settle_invoice](a.py)")
    report = for_storing(configured(project), report_on(project, f"{folder}/a.md"))
    [found] = msgspec.json.decode(msgspec.json.encode(report))["citations"]
    assert (found["doc"], found["message"]) == (r"caf\udce9/a.md", r"found at caf\udce9/a.py:1")
