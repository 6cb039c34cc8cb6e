"""How many stored runs are kept."""

import pytest

CASES = "[{id: a, input: hi, require_text: hi}, {id: b, input: ho, require_text: ho}]"


@pytest.mark.slow
def test_old_runs_go_but_not_the_gates_or_an_unfinished_one(project):
    def runs():
        return {f"reports/runs/{path.name}" for path in project.root.glob("reports/runs/*")}

    project.setup(CASES, config="keep_runs = 2")
    project.run()
    unfinished = project.run("--max-calls", 1).json["run"]
    gates = project.cli("gate", "--json", "--only", "cases").json["runs"]["dev"]
    later = [project.run().json["run"] for _ in range(3)]
    assert runs() == {unfinished, gates, *later[1:]}
    assert project.cli("clean", "--json", "--keep", 1).json["kept"] == 1 and runs() == {later[-1]}
