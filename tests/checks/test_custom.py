"""Checks that are set up wrongly are refused, each problem at its line."""

import pytest

from tests.checks.custom_support import configure, refusal

DATA = 'files = ["a.json"]\n'


@pytest.mark.parametrize(
    ("kind", "settings", "line", "words"),
    [
        ("comand", "", 3, 'did you mean "command"'),
        ("command", "", 1, 'needs the setting "run"'),
        ("command", 'run = "pytest -q"', 4, "expected a list"),
        ("command", 'run = [""]', 4, "names the program"),
        ("command", 'run = ["x"]\ntimout = 3', 5, 'did you mean "timeout"'),
        ("command", 'run = ["x"]\ntimeout = 0', 5, "timeout is 0"),
        ("command", 'run = ["x"]\noutput = "("', 5, "bad regex"),
        ("command", 'run = ["x"]\noutput = "passed|"', 5, "matches any text"),
        ("command", 'run = ["x"]\noutput = ""', 5, "matches any text"),
        ("sync", 'paths = ["a"]', 4, "at least two"),
        ("sync", 'paths = ["a", "./a/"]', 4, "named twice"),
        ("pattern", 'files = []\nregex = "x"', 4, "length >= 1"),
        ("pattern", DATA + 'regex = "["', 5, "bad regex"),
        ("pattern", DATA + 'regex = "x*"\nrequire = true', 5, "matches any text"),
        ("data", DATA, 1, "needs `schema` or `rules`"),
        ("data", DATA + 'rules = [{id = "r", expr = "data.a =="}]', 5, "does not compile"),
        ("data", DATA + 'rules = [{id = "r", expr = "dta.a"}]', 5, 'did you mean "data"'),
        ("data", DATA + 'rules = [{id = "r", expr = "item.a"}]', 5, 'unknown variable "item"'),
        ("data", DATA + 'rules = [{id = "r", expr = "state.a"}]', 5, 'unknown variable "state"'),
        ("data", DATA + 'rules = [{id = "r", expr = "1 < 2"}]', 5, "checks nothing"),
        ("data", DATA + 'rules = [{id = "r", each = "item", expr = "item"}]', 5, "variable"),
        ("data", DATA + 'rules = [{id = "r", exp = "data.a"}]', 5, 'did you mean "expr"'),
        ("data", DATA + 'rules = [{expr = "data.a"}]', 5, 'needs text for "id"'),
        ("data", DATA + 'rules = [{id = "r", expr = true}]', 5, 'needs text for "expr"'),
        ("data", DATA + """rules = [{id = "r", expr = 'data.a.matches("(")'}]""", 5, "bad regex"),
        ("data", DATA + 'schema = "s.json"\nwith = {data = "b.json"}', 6, "cannot name"),
        ("data", DATA + 'schema = "s.json"\nwith = {my-state = "b.json"}', 6, "cannot name"),
        ("data", DATA + 'schema = "s.json"\nwith = {null = "b.json"}', 6, "cannot name"),
    ],
)
def test_a_bad_setting_is_refused_at_its_line(project, kind, settings, line, words):
    configure(project, kind, settings)
    (problem,) = refusal(project)
    assert (problem.file, problem.line) == ("evalkit.toml", line)
    assert words in problem.message


def test_every_problem_is_listed(project):
    project.write(
        "pyproject.toml",
        """
        [[tool.evalkit.gate.check]]
        name = "leak"
        type = "command"
        run = ["true"]
        [[tool.evalkit.gate.check]]
        name = "twice"
        [[tool.evalkit.gate.check]]
        name = "twice"
        type = "data"
        files = ["a.json"]
        rules = [{id = "r", expr = "data.a"}, {id = "r", expr = "data.b"}]
        """,
    )
    found = {problem.line: problem.message for problem in refusal(project)}
    wanted = {2: "built-in", 5: "needs a type", 8: "first on line 6", 11: "duplicate id"}
    assert found.keys() == wanted.keys()
    assert all(words in found[line] for line, words in wanted.items()), found


def test_a_rule_in_a_table_of_its_own_is_refused_at_its_line(project):
    rule = '[[gate.check.rules]]\nid = "{}"\nexpr = "{}"\n'
    configure(project, "data", DATA + rule.format("a", "data.a") + rule.format("b", "dat.a"))
    assert [problem.line for problem in refusal(project)] == [10]
