from xml.etree import ElementTree


def junit(project):
    result = project.run("--junit", "out/junit.xml")
    return result.code, ElementTree.parse(project.root / "out/junit.xml").getroot()


def test_each_case_is_one_test_and_any_text_stays_well_formed(project):
    project.setup(r"""
        - {id: passes, input: a, require_text: a}
        - {id: "<fails&>", input: "]]> <b> \e \0 远山", require_text: missing}
        - {id: errs, input: a, forbid_action: PAY}
        - {id: skips, input: a, require_text: a, skip: later}
    """)
    code, root = junit(project)
    tests = {test.get("name"): [part.tag for part in test] for test in root.iter("testcase")}
    assert tests == {"passes": [], "<fails&>": ["failure"], "errs": ["error"], "skips": ["skipped"]}
    counts = [root[0].get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert (code, counts) == (1, ["4", "1", "1", "1"])
    detail = root.find(".//failure").text
    assert "cases/dev/cases.yaml:2" in detail and "远山" in detail


def test_a_red_run_shows_even_when_every_case_passed(project):
    project.setup("""
        cases: [{input: rude, require_text: rude}]
        invariants: [{id: polite, forbid_text: rude, max_violation_rate: 0.1}]
    """)
    code, root = junit(project)
    assert code == 1 and "polite" in root.find(".//failure").get("message")
