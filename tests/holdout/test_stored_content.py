"""What a report says of stored runs, and what counts as the user's consent."""

import pytest

from evalkit.assertions.preconditions import _agrees

AGENT = "def reply(request):\n    return 'fine'\n"
CASE = "{id: zebra, turns: [{input: first-words}, {input: zebrawood}], require_text: fine}"


def test_a_refusal_is_no_consent():
    words = ["yes", "ok", "why not"]
    for said in ("no, not ok", "don't, yes I said don't", "I never said yes", "yesterday"):
        assert not _agrees(said, words), said
    for said in ("Yes, now", "ok, no problem", "Why not"):
        assert _agrees(said, words), said


@pytest.mark.slow
def test_a_regraded_run_is_compared_and_then_sealed_by_a_broken_holdout_file(project):
    def page(*runs):
        result = project.cli("report", *runs, "-o", "reports/page.html")
        assert result.code == 0, result
        return (project.root / "reports/page.html").read_text(encoding="utf-8")

    project.setup("{id: open, input: hello, require_text: fine}", AGENT)
    project.write("cases/z.yaml", CASE)
    project.run()
    project.write("cases/z.yaml", CASE.replace("fine", "other"))
    project.cli("run", "--regrade")
    shown = page(*sorted(run.name for run in (project.root / "reports/runs").iterdir()))
    for part in ("graded again", ">Commit<", ">Invariants<", "zebrawood"):
        assert part in shown
    assert shown.count("<b>user</b> first-words") == 2

    (project.root / "cases/z.yaml").unlink()
    project.write("cases/holdout/z.yaml", CASE[:-1])
    assert "zebra" not in page()
    assert "zebrawood" not in project.cli("show", "zebra").text
