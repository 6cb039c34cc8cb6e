"""Both ways, on Python's standard library: what is defined verifies, and what is not is broken."""

import ast
import re
import sysconfig
import warnings
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from evalkit.evidence.anchors import check_anchor
from evalkit.evidence.citation import Citation
from evalkit.evidence.source import CitedFile, decode
from tests.evidence.samples import searching, sized, statuses

LIBRARY = Path(sysconfig.get_path("stdlib"))
FILES = sized(sorted(LIBRARY.glob("*.py"))[::3], [LIBRARY / "sched.py"])
KINDS = {ast.FunctionDef: "def", ast.AsyncFunctionDef: "async def", ast.ClassDef: "class"}


def definitions_in(source):
    """(what stands before the name, the name, its line), according to Python's own parser."""
    with warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(source.text)))
    found = [(f"{KINDS[type(n)]} ", n.name, n.lineno) for n in nodes if type(n) in KINDS]
    for owner in nodes[0].body:
        if isinstance(owner, ast.ClassDef):
            found += [(f"{owner.name}.", n.name, n.lineno) for n in owner.body if type(n) in KINDS]
    return found


@pytest.fixture(scope="module")
def definitions():
    sources = [CitedFile(file.name, decode(file.read_bytes())) for file in FILES]
    found = [(source, *each) for source in sources for each in definitions_in(source)]
    assert len(found) > sized(1000, 10)
    return found


def status_of(source, anchor, line=None):
    lines = line and (line, line)
    citation = Citation(
        doc="", line=1, span=(0, 0), form="anchor", path="", anchor=anchor, lines=lines
    )
    return check_anchor(citation, source).status


@pytest.mark.slow
def test_every_definition_verifies_at_its_line(definitions):
    for source, lead, name, line in definitions:
        assert status_of(source, lead + name, line) == "verified", (source.name, lead + name)


@pytest.mark.slow
@searching(400)
@given(data=st.data())
def test_a_name_that_the_file_lacks_is_broken(definitions, data):
    source, lead, name, line = definitions[data.draw(st.integers(0, len(definitions) - 1))]
    start = data.draw(st.integers(0, len(name)))
    end = data.draw(st.integers(start, len(name)))
    changed = name[:start] + data.draw(st.text("aeXs_2é", max_size=3)) + name[end:]
    assume(changed.isidentifier() and not re.search(rf"\b{changed}\b", source.text))
    for anchor in (lead + changed, changed, f"{lead}{changed}(", f"{name} / {changed}"):
        assert status_of(source, anchor, data.draw(st.sampled_from([None, line]))) == "broken"


@pytest.mark.slow
def test_both_ways_from_a_document(project, definitions):
    expected = {}
    for source, lead, name, line in definitions[::25]:
        project.write(f"lib/{source.name}", source.text.encode())
        expected[f"lib/{source.name} · {lead}{name} @ {line}"] = "verified"
        expected[f"lib/{source.name} · {lead}{name}_qz @ {line}"] = "broken"
    assert statuses(project, expected) == expected
