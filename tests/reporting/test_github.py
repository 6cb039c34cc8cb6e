"""What each command tells GitHub Actions, read as its runner reads it."""

import re

import pytest

from tests.gate import shop


def on_github(project, *args):
    """The result, with the `places` that were annotated and the step's `summary`."""
    summary = project.root.parent / "summary.md"
    summary.write_text("earlier\n")
    env = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_WORKSPACE": str(project.root.parent),
        "GITHUB_STEP_SUMMARY": str(summary),
    }
    result = project.cli(*args, env=env)
    result.commands = [r for r in result.text.splitlines() if r.strip().startswith("::")]
    assert all(f"title=evalkit {args[0]}::" in row for row in result.commands), result
    assert "##[" not in result.text, result
    result.places = re.findall(r"^::error file=project/(.*?),line=(\d+),", result.text, re.M)
    result.summary = summary.read_text()
    assert result.summary.startswith("earlier\n")
    return result


@pytest.mark.slow
def test_a_run_marks_failing_lines_and_no_reply_is_obeyed(project):
    agent = """
        def reply(text):
            print(text, flush=True)
            if "raise" in text:
                raise ValueError(text)
            return text
    """
    cases = r"""
        - {id: fine, input: a, require_text: a}
        - id: "::warning::id"
          input: "::stop-commands::x\n  ::add-mask::y\r::notice::z ##[error]w %0A"
          require_text: absent
        - {input: "raise\n::warning::v\n##[group]u", require_text: a}
    """
    project.setup(cases, agent)
    project.write("cases/dev/a,b:c.yaml", "{id: odd, input: a, require_text: b}")
    project.write("cases/holdout/quokka.yaml", "{input: quokka, require_text: b}")
    for form in ([], ["--json"]):
        result = on_github(project, "run", "--split", "all", *form)
        assert set(result.places) == {
            *(("cases/dev/cases.yaml", line) for line in "45"),
            ("cases/dev/a%2Cb%3Ac.yaml", "1"),
        }
        assert "evalkit: RED" in result.summary and "quokka" not in result.text + result.summary
    assert result.json["ok"] is False
    for form in ("md", "csv", "junit"):
        assert "stop-commands" in on_github(project, "report", "--format", form, "-o", "-").out
    assert "::error file" not in project.cli("run").text


def test_a_violation_rate_is_marked_at_its_invariant(project):
    project.setup("""
        cases: [{input: rude, require_text: rude}]
        invariants: [{id: polite, forbid_text: rude, max_violation_rate: 0.1}]
    """)
    assert on_github(project, "run").places == [("cases/dev/cases.yaml", "2")]


@pytest.mark.slow
def test_probe_evidence_and_gate_mark_their_findings(project):
    shop.write_all(project, shop.FILES)
    green = on_github(project, "run")
    assert not green.commands and "evalkit: GREEN" in green.summary
    shop.append(project, "NOTES.md", "\nSee `agent.py · def invented`.\n")
    shop.edit(project, "probes/faults.yaml", "30 days, replace: no time", "Always, replace: Do")
    probe, citation = ("probes/faults.yaml", "1"), ("NOTES.md", "3")
    for words, places in (
        (["probe"], {probe}),
        (["evidence"], {citation}),
        (["gate", "--only", "probes", "evidence"], {probe, citation}),
    ):
        result = on_github(project, *words, "--json")
        assert result.json["ok"] is False and places <= set(result.places), result
        assert all(f"{file}:{line}" in result.summary for file, line in places), result.summary


def test_a_refusal_is_marked_and_summed_up(project):
    project.setup("- {input: a, require_text: a}\n- {input: a, requier_text: a}")
    result = on_github(project, "run", "--json")
    assert result.json["problems"] and set(result.places) == {("cases/dev/cases.yaml", "2")}
    assert "REFUSED" in result.summary and "requier_text" in result.summary
