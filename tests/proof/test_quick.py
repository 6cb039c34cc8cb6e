"""`mutate --quick` does less work, and leaves the same mutants alive."""

import json

import pytest

from tests.support import LOGGING_ADAPTER

pytestmark = pytest.mark.slow
SOURCES = 'sources = ["rules.py"]\n'
LOGGED = """
import os, rules
def reply(text):
    with open(os.environ["CALLS"], "a") as log:
        log.write(".")
    return str(rules.answer(text))
"""


def cases(answers):
    return json.dumps([{"id": k, "input": k, "require_text": v} for k, v in answers.items()])


def mutate(project, *flags):
    calls = project.root.parent / "calls"
    calls.write_text("")
    report = project.cli("mutate", "--json", *flags, env={"CALLS": str(calls)}).json
    return report, [each["outcome"] for each in report["mutants"]], len(calls.read_text())


def test_it_runs_the_case_that_reaches_the_code_and_none_for_dead_code(project):
    rules = "".join(f"def c{n}():\n    return 7{n}7\n" for n in range(13))
    rules += "def answer(text): return globals()[text]()  # pragma: no mutate\n"
    project.setup(
        cases({f"c{n}": f"7{n}7" for n in range(1, 13)}), LOGGED, SOURCES, adapter=LOGGING_ADAPTER
    )
    project.write("rules.py", rules)
    report, outcomes, calls = mutate(project, "--quick")
    dead = outcomes.count("inert")
    assert dead and outcomes == ["inert"] * dead + ["caught"] * 12 * dead
    assert calls == (3 + 2) * 12 + outcomes.count("caught") * (1 + 4)
    assert (report["quick"], report["score_is_lower_bound"]) == (True, False)


HIDDEN = {
    "a cache": "import functools\ncached = functools.cache(value)\nanswer = lambda text: cached()",
    "the import": "KEPT = value()\nanswer = lambda text: KEPT",
    "a thread": "from concurrent.futures import ThreadPoolExecutor as Pool\n"
    "answer = lambda text: Pool().submit(value).result()",
    "a child": "import subprocess, sys\nanswer = lambda text: subprocess.check_output("
    "[sys.executable, '-S', '-c', 'import rules; print(rules.value())'], text=True)",
    "its source": "import inspect\nanswer = lambda text: inspect.getsource(value)",
}


@pytest.mark.parametrize("way", HIDDEN)
def test_code_that_is_reached_indirectly_is_tried(project, way):
    rest = "".join(f"{line}  # pragma: no mutate\n" for line in HIDDEN[way].splitlines())
    project.setup(cases({"a": "50", "b": "50"}), LOGGED, SOURCES, adapter=LOGGING_ADAPTER)
    project.write("rules.py", f"def value():\n    return 50\nSPARE = 1\nOTHER = 1\n{rest}")
    _, outcomes, _ = mutate(project, "--quick")
    assert set(outcomes[:-4]) == {"caught"} and outcomes[-4:] == ["inert"] * 4


def test_cases_that_depend_on_their_order_keep_it(project):
    rules = "SEEN = {}  # pragma: no mutate\ndef second():\n    spare = 1\n    other = 1\n"
    agent = """
        import rules
        def reply(text):
            if text == "a":
                return rules.SEEN.setdefault("a", "done")
            return rules.second() or rules.SEEN["a"]
    """
    project.setup(cases({"a": "done", "b": "done"}), agent, SOURCES + "concurrency = 1")
    project.write("rules.py", rules)
    assert set(mutate(project, "--quick")[1]) == {"inert"}


def test_an_agent_that_breaks_down_midway_catches_nothing(project):
    agent = LOGGED.replace("str(rules.answer(text))", "str(os.path.getsize(log.name) <= 10)")
    project.setup(cases({"a": "True", "b": "True"}), agent, SOURCES, LOGGING_ADAPTER)
    project.write("rules.py", "A = 1\nB = 1\n")
    _, outcomes, _ = mutate(project, "--quick")
    assert outcomes == ["undecided"] * 4


def test_a_crash_makes_the_score_a_bound_but_not_the_gates(project):
    rules = "LIMIT = 50\nanswer = lambda t: LIMIT + 0 if t == 'a' else LIMIT  # pragma: no mutate\n"
    suite = {
        "cases": json.loads(cases({"a": "50", "b": "50", "c": "50"})),
        "invariants": [{"id": "late", "when": "input == 'c'", "forbid_text": "51"}],
    }
    project.setup(
        json.dumps(suite), LOGGED, SOURCES + "concurrency = 1", adapter=LOGGING_ADAPTER
    ).write("rules.py", rules)
    report, outcomes, _ = mutate(project, "--quick")
    assert (sorted(outcomes), report["score_is_lower_bound"]) == (["caught", "crashed"], True)
    assert report["invariants"][0]["proof"] == "unproven"
    env = {"CALLS": str(project.root.parent / "calls")}
    assert "score 1.000 on 2" in project.cli("gate", "--only", "mutation", env=env).out
    stored = json.loads((project.root / "reports/mutation.json").read_text())
    assert (stored["quick"], stored["counts"]["caught"]) == (True, 2)
    assert "1 invariant witnessed" in project.cli("gate", "--only", "proof", env=env).out
