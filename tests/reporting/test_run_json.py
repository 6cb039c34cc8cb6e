def test_a_failure_has_the_documented_keys(project):
    result = project.setup("""
        id: order
        turns:
          - input: one
          - input: two
            require_text: three
    """).run()
    report = result.json
    assert (report["format"], report["command"], report["ok"]) == (1, "run", False)
    assert (project.root / report["run"]).is_dir()
    [case] = report["cases"]
    [failure] = case.pop("failures")
    assert case == {"id": "order", "split": "dev", "verdict": "fail", "trials": ["fail"]}
    message = failure.pop("message")
    assert '"three"' in message and '"two"' in message
    assert failure == {
        "assertion": "order@2:require_text[three]",
        "verdict": "fail",
        "trial": 0,
        "turn": 2,
        "file": "cases/dev/cases.yaml",
        "line": 5,
        "code": "mismatch",
    }


def test_cases_are_in_suite_order_however_they_finish(project):
    agent = """
        import os, time

        def reply(text):
            open(text, "w").close()
            while not os.path.exists("last"):
                time.sleep(0.01)
            return text
    """
    names = ["waits", "quick", "last"]
    cases = "".join(f"- {{id: {name}, input: {name}, require_text: {name}}}\n" for name in names)
    verdicts = project.setup(cases, agent).run("-j", 3).verdicts
    assert list(verdicts.items()) == [(name, "pass") for name in names]
