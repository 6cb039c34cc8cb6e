"""Packages are imported once for all starts, and that changes no outcome."""

import json

import pytest

from tests.support import LOGGING_ADAPTER

pytestmark = pytest.mark.slow
COUNTED = (
    "import os\nwith open(os.environ['IMPORTS'], 'a') as log:\n    log.write(__name__ + ' ')\n"
)
CASE = "{id: limit, input: hi, require_text: limit 50}"


@pytest.fixture
def prove(project, tmp_path):
    def run(command, agent, rules, **packages):
        (site := tmp_path / "site").mkdir()
        for name, code in packages.items():
            (site / f"{name}.py").write_text(COUNTED + code)
        project.setup(CASE, agent, 'sources = ["rules.py"]', adapter=LOGGING_ADAPTER).write(
            "rules.py", rules
        )
        env = {"PYTHONPATH": str(site), "IMPORTS": str(tmp_path / "imports")}
        report = project.cli(*command.split(), "--json", env=env).json
        outcomes = [each["outcome"] for each in report.get("mutants") or report["probes"]]
        return outcomes, (tmp_path / "imports").read_text().split()

    return run


def test_packages_are_imported_twice_in_all_and_carry_no_state(prove):
    agent = """
        import rules, framework, threaded
        def reply(text):
            import late
            return late.CACHE.setdefault(text, f"limit {framework.SEEN.setdefault(1, rules.LIMIT)}")
    """
    threaded = "import threading\nthreading.Thread(target=threading.Event().wait).start()"
    packages = {"threaded": threaded, "framework": "SEEN = {}", "late": "CACHE = {}"}
    outcomes, imports = prove("mutate", agent, "LIMIT = 50\nSPARE = 1\n", **packages)
    assert outcomes == ["caught", "caught", "inert", "inert"]
    # The first server is given up, when it finds that `threaded` cannot be forked.
    assert (imports.count("late"), imports.count("framework")) == (2, 3)


@pytest.mark.parametrize(
    ("before", "framework"),
    [
        ("os.environ['LIMIT'] = str(rules.LIMIT)", "LIMIT = os.environ.get('LIMIT')"),
        ("", "from rules import LIMIT"),
        ("", "exec(open('rules.py').read())"),
        ("sys.limit = rules.LIMIT", "import sys\nLIMIT = getattr(sys, 'limit', 0)"),
    ],
    ids=["a variable", "a module", "a file", "a patch"],
)
def test_a_fault_reaches_a_package_that_reads_it_on_import(prove, before, framework):
    agent = f"import os, sys, rules\n{before}\nimport framework\n"
    agent += "def reply(text):\n    return f'limit {framework.LIMIT}'\n"
    assert prove("mutate", agent, "LIMIT = 50\n", framework=framework)[0] == ["caught", "caught"]


def test_only_a_variable_that_a_package_read_costs_a_probe_its_import(project, prove):
    agent = """
        import os, framework
        def reply(text):
            return f"limit {os.environ.get('OURS', framework.LIMIT)}"
    """
    probes = [{"id": n.lower(), "env": {n: "9"}, "breaks": ["limit"]} for n in ("OURS", "THEIRS")]
    project.write("probes/a.json", json.dumps(probes))
    framework = "LIMIT = os.environ.get('THEIRS', 50)"
    outcomes, imports = prove("probe ours theirs", agent, "", framework=framework)
    assert (outcomes, len(imports)) == (["caught", "caught"], 2 + 2)
