"""A saved finding must reach the agent as the very conversation that was found."""

import json
import tempfile

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from msgspec.structs import astuple

from evalkit.core.cases import Stub, Turn
from evalkit.core.trials import AGENT, Failure, Trial
from evalkit.proof.fuzzing.scenarios import Scenario
from evalkit.proof.fuzzing.search import Counterexample, as_case
from evalkit.store.saved_cases import add_cases
from evalkit.suite.config import load_project
from evalkit.suite.load import load_suite
from tests.support import Project

AWKWARD = [
    *("no", "tRue", "NULL", "~", "1e3", "1.10", "00420", "0x1F", "1_000", "12:30", "2024-01-02"),
    *(".nan", "<<", "=", "- a", "a: b", "a #b", "*a", "&a", "!a", "---", " a ", "a\n", "a\r\nb"),
    *("\t", "\x00", "\x85", "\u2028", "\ufeff", "'\"\\", "${HOME}", "重试😀", "a  b " * 3000),
]
TEXT = st.sampled_from(AWKWARD) | st.text(min_size=1)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.just("") | TEXT
DATA = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
MAPPING = st.dictionaries(TEXT, DATA, min_size=1, max_size=3)
STUB = st.builds(
    Stub, st.sampled_from(["ok", "error", "unknown"]), DATA, st.sampled_from([None, {"id": "07"}])
)
TOOLS = st.dictionaries(
    st.sampled_from(["FIND", "no", "1"]), st.lists(STUB, min_size=1, max_size=2).map(tuple)
)
TURN = st.builds(Turn, TEXT | MAPPING, tools=TOOLS.map(lambda tools: tools or None))
SCRIPT = st.builds(
    Scenario, st.lists(TURN, min_size=1, max_size=2).map(tuple), st.none() | MAPPING, TOOLS
)


def exactly(turns, given, tools):
    """As JSON, in which 1, 1.0 and true differ."""
    parts = [[(turn.input, turn.tools) for turn in turns], given, tools or None]
    return json.dumps(parts, default=astuple)


@pytest.mark.slow
@settings(max_examples=60, phases=[Phase.explicit, Phase.generate])
@given(SCRIPT)
@example(Scenario(tuple(map(Turn, AWKWARD)), {text: [text, 1e22, 1e-7] for text in AWKWARD}, {}))
def test_text_and_types_survive(script):
    catch = Counterexample(script, Trial("", 0, "error"), Failure(AGENT, "error", "", 1, "", 0))
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder).setup("invariants: [{id: polite, forbid_text: rude}]")
        add_cases(project.root / "cases/dev/found.yaml", "fuzz", [as_case(catch, [])])
        (case,) = load_suite(load_project(project.root)).cases
    assert exactly(case.turns, case.given, case.tools) == exactly(
        script.turns, script.given, script.tools
    )
