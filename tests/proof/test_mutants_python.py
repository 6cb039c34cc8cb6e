"""The faults that are made in Python code."""

import ast
import codecs
import inspect
import textwrap

import libcst as cst
import libcst.matchers
import pytest
from mutmut.mutation.mutators import mutation_operators

from evalkit.core.errors import Refused
from evalkit.proof.mutants.find import find_mutants
from evalkit.suite.config import load_project

EVERY_OPERATOR = """
def f(a, b):
    x = 1
    y: bool = True
    x += a * b
    if not a and b in dict(k=a):
        x = ~(-a)
    for c in a.lower().split("Ab", 2):
        if(c)is(b):
            continue
        break
    match a:
        case 1:
            x = g(a,
                  b)  # why
        case _:
            x = lambda: y; y = None
    return a if b >= x else(y)
"""


def find(project, since=None, sources='["agent.py"]'):
    project.write("evalkit.toml", f"sources = {sources}")
    return find_mutants(load_project(project.root), since)


def mutated(project, source):
    """Each mutant's whole text."""
    text = project.write("agent.py", source).read_bytes().decode()
    return [mutant.applied_to(text) for mutant in find(project)]


def changed_lines(project, source):
    texts = mutated(project, source)
    old = (project.root / "agent.py").read_text().splitlines()
    return {line.strip() for text in texts for line in text.splitlines() if line not in old}


def test_the_operator_table_of_mutmut_is_the_one_that_we_rely_on(project):
    table = {(kind.__name__, name) for kind, name, _ in mutation_operators}
    assert table == {
        ("BaseNumber", "number"),
        ("BaseString", "string.wrap"),
        ("BaseString", "string.lower"),
        ("BaseString", "string.upper"),
        ("Name", "name"),
        ("Assign", "assignment"),
        ("AnnAssign", "assignment"),
        ("AugAssign", "assignment.augmented"),
        ("UnaryOperation", "operator.unary"),
        ("Call", "argument.keyword"),
        ("Call", "argument.removal"),
        ("Call", "string.method.swap"),
        ("Lambda", "lambda"),
        ("CSTNode", "keyword"),
        ("CSTNode", "operator"),
        ("Match", "match"),
        ("IfExp", "if_expression"),
    }
    project.write("agent.py", EVERY_OPERATOR)
    ours = {"condition.true", "condition.false", "statement.delete"}
    assert {mutant.operator for mutant in find(project)} == {name for _, name in table} | ours


def test_a_splice_gives_the_same_program_as_replacing_the_node(project):
    ours = {ast.dump(ast.parse(text)) for text in mutated(project, EVERY_OPERATOR)}
    module = cst.parse_module(EVERY_OPERATOR)
    theirs = [
        module.deep_replace(node, new).code
        for node in libcst.matchers.findall(module, libcst.matchers.MatchIfTrue(lambda _: True))
        for kind, _, operator in mutation_operators
        if isinstance(node, kind)
        for new in operator(node)
    ]
    assert len(theirs) > 30
    assert [code for code in theirs if ast.dump(ast.parse(code)) not in ours] == []


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("if a:\n    pass\nelif b:\n    pass", {"if True:", "if False:", "elif True:"}),
        ("if(a):\n    pass", {"if True:", "if False:"}),
        ("while a:\n    pass", {"while False:"}),
        ("def f():\n    audit()", {"pass"}),
        ("async def f():\n    await audit", {"pass"}),
        ("def f():\n    raise Denied", {"pass"}),
        ("def f(a):\n    a = b", {"pass", "a = None"}),
        ("LIMIT = 50", {"LIMIT = 51", "LIMIT = None"}),
        ("class C:\n    strict: bool = True", {"strict: bool = False"}),
        ("@tool\ndef f(a):\n    return a < b", {"return a <= b"}),
        ("f'Paid {a + b}'", set()),
        ("x = f'Paid {a + b}'", {"x = f'XXPaid XX{a + b}'", "x = f'Paid {a - b}'"}),
        ("x = '''Paid'''", {"x = '''XXPaidXX'''"}),
    ],
)
def test_faults_beyond_those_of_mutmut(project, source, wanted):
    lines = changed_lines(project, source)
    assert wanted <= lines and bool(wanted) == bool(lines)


def test_nothing_is_made_of_what_cannot_change_behaviour(project):
    source = '''
        """Never answer in more than 3 lines. Always say who you are, and be brief."""
        import os
        __all__ = ["f"]
        if TYPE_CHECKING:
            X = 1
        def f(a: Literal[1]) -> "Reply":
            """Returns 1."""
            # 1 + 2
        if __name__ == "__main__":
            pass
    '''
    assert mutated(project, source) == []


def test_pragmas_exempt_their_lines(project):
    project.write(
        "agent.py",
        """
        A = 1  # pragma: no mutate
        B = 2
        def f():  # pragma: no mutate block
            return 3
        # pragma: no mutate start
        C = 4
        # pragma: no mutate end
        if A > 5:  # pragma: no mutate
            D = 6
        E = "Never give out a phone number. Always be brief."  # pragma: no mutate
        """,
    )
    assert {mutant.line for mutant in find(project)} == {2, 9}


@pytest.mark.slow
@pytest.mark.parametrize("module", ["textwrap", "shlex", "netrc"])
def test_every_mutant_of_real_code_compiles_and_is_distinct(project, module):
    source = inspect.getsource(__import__(module))
    project.write("agent.py", source.encode())
    mutants = find(project)
    assert len(mutants) == len({m.id for m in mutants}) > 150
    assert len({source, *(m.applied_to(source) for m in mutants)}) == len(mutants) + 1
    lines = source.splitlines(keepends=True)
    tops = [node.lineno for node in ast.parse(source).body]
    for mutant in mutants:
        assert source.startswith(mutant.original, mutant.start)
        # Compiling only the statement that holds the edit keeps this quick.
        first = max(top for top in tops if top <= mutant.line)
        last = min((top for top in tops if top > mutant.line), default=len(lines) + 1)
        start, rest = (sum(map(len, part)) for part in (lines[: first - 1], lines[last - 1 :]))
        text = mutant.applied_to(source)
        compile(text[start : len(text) - rest], mutant.id, "exec")


@pytest.mark.parametrize(("mark", "newline"), [(codecs.BOM_UTF8, "\n"), (b"", "\r\n")])
def test_a_bom_and_line_endings_are_kept_and_change_no_mutant(project, mark, newline):
    source = "名 = '值😀' + 1" + EVERY_OPERATOR + 'P = """Never lie.\nRefund at most 5."""\n'
    plain = mutated(project, source.encode())
    places = [(mutant.id, mutant.line) for mutant in find(project)]
    texts = mutated(project, mark + source.replace("\n", newline).encode())
    assert texts == [mark.decode() + text.replace("\n", newline) for text in plain]
    assert [(mutant.id, mutant.line) for mutant in find(project)] == places


def test_an_id_survives_edits_elsewhere(project):
    body = "def f(a):\n    if a > 1:\n        return 1\n    return 1\n"
    project.write("agent.py", body)
    before = {(m.id, m.line + 6, m.replacement) for m in find(project)}
    twin = body.replace("f(", "g(")
    project.write("agent.py", f"# a note\nX = 1\n{twin}{body}{textwrap.dedent(EVERY_OPERATOR)}")
    assert before and before <= {(m.id, m.line, m.replacement) for m in find(project)}


@pytest.mark.parametrize(
    ("source", "message"),
    [(b"x = 1\ndef f(:\n", "does not parse as Python"), (b"x = 1\ny = '\xe9'\n", "not UTF-8")],
)
def test_a_source_that_cannot_be_read_is_refused_with_its_line(project, source, message):
    project.write("agent.py", source)
    with pytest.raises(Refused, match=message) as refusal:
        find(project)
    assert [(p.file, p.line) for p in refusal.value.problems] == [("agent.py", 2)]


def test_since_takes_changed_lines_and_new_files_and_keeps_ids(project):
    project.write("agent.py", "A = 1\nB = 2\nC = 3\n")
    project.write("same.py", "D = 4\n")
    commit = project.commit()
    assert find(project, commit, '["*.py"]') == []
    project.write("agent.py", "A = 1\nB = 20\nC = 3\n")
    project.commit()
    project.write("agent.py", "A = 1\nB = 20\nC = 3\nE = 5\n")
    project.write("新 file.py", "F = 6\n")
    found = find(project, commit, '["*.py"]')
    assert {(m.file, m.line) for m in found} == {
        ("agent.py", 2),
        ("agent.py", 4),
        ("新 file.py", 1),
    }
    assert set(found) < set(find(project, None, '["*.py"]'))
    with pytest.raises(Refused, match="no such commit"):
        find(project, "no-such-branch")
