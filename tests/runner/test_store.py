import json
import signal
from contextlib import contextmanager

import pytest

from tests.support import alive, needs, wait_until

# It logs each call, and stalls or raises while a file named for the input exists.
LOGGER = """
    import os, time

    def reply(text):
        with open("calls", "a") as log:
            log.write(f"{text} {os.getpid()}\\n")
        while os.path.exists(f"stall-{text}"):
            time.sleep(0.02)
        if os.path.exists(f"raise-{text}"):
            raise RuntimeError("down")
        return text
"""
CASES = "".join(f"- {{id: {name}, input: {name}, require_text: {name}}}\n" for name in "abcd")
ONE_FAILS = CASES.replace("require_text: b", "require_text: z")


@pytest.fixture
def suite(project):
    project.write("calls", "")
    return project.setup(CASES, LOGGER, 'sources = ["agent.py"]\nconcurrency = 1')


def logged(project):
    return [line.split() for line in (project.root / "calls").read_text().splitlines()]


def calls(project):
    return "".join(text for text, _ in logged(project))


def trials_file(project):
    return max(project.root.glob("reports/runs/*/trials.jsonl"))


@contextmanager
def stalled_at_c(project):
    stall = project.write("stall-c", "")
    # A shell's background job ignores SIGINT, and evalkit would inherit that from pytest.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = project.start("run", "--json")
    signal.signal(signal.SIGINT, inherited)
    with process:
        try:
            wait_until(lambda: calls(project) == "abc")
            yield process
        finally:
            process.kill()
            stall.unlink(missing_ok=True)


@needs("ps")
@pytest.mark.parametrize(
    ("stop", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)]
)
def test_a_stopped_run_keeps_its_work_and_leaves_no_process(suite, stop, code):
    with stalled_at_c(suite) as process:
        process.send_signal(stop)
        out, err = process.communicate(timeout=60)
        assert process.returncode == code and "Traceback" not in err
        if code == 130:
            assert json.loads(out)["splits"]["dev"]["passed"] == 2
        wait_until(lambda: not alive(logged(suite)[-1][1]))
    result = suite.run("--resume")
    assert (result.code, len(result.verdicts), calls(suite)) == (0, 4, "abc" + "cd")


def test_resume_reruns_a_torn_last_line_and_mends_the_file(suite):
    suite.run()
    file = trials_file(suite)
    file.write_bytes(file.read_bytes()[:-20])
    assert (suite.run("--resume").code, calls(suite)) == (0, "abcd" + "d")
    assert [json.loads(line).get("case") for line in file.read_text().splitlines()[1:]] == [*"abcd"]


def test_resume_retries_errors_but_not_failures(suite):
    suite.write("cases/dev/cases.yaml", ONE_FAILS)
    outage = suite.write("raise-c", "")
    first = suite.run()
    outage.unlink()
    second = suite.run("--resume")
    assert (first.verdicts["c"], second.verdicts["c"]) == ("error", "pass")
    assert (second.code, second.json["run"], calls(suite)) == (1, first.json["run"], "abcd" + "c")


@pytest.mark.parametrize(
    ("file", "addition", "words"),
    [
        ("agent.py", "# edited\n", "sources"),
        ("cases/dev/cases.yaml", "- {id: e, input: e, require_text: e}\n", "cases"),
        ("evalkit.toml", 'path = ["src"]\n', "adapter"),
    ],
)
def test_resume_refuses_after_a_change(suite, file, addition, words):
    suite.run()
    suite.write(file, (suite.root / file).read_text() + addition)
    result = suite.run("--resume")
    assert result.code == 2 and f"the {words}" in result.messages


def test_resume_refuses_after_a_change_outside_the_sources(suite):
    suite.write("policy.md", "Refund.")
    suite.run()
    suite.write("policy.md", "Refuse.")
    result = suite.run("--resume")
    assert result.code == 2 and "policy.md changed" in result.messages


@pytest.mark.parametrize("flag", ["--resume", "--failed", "--regrade"])
def test_looking_back_needs_a_stored_run(suite, flag):
    result = suite.run(flag)
    assert result.code == 2 and "no stored run" in result.messages


@pytest.mark.slow
def test_failed_runs_what_the_latest_dev_run_did_not_pass(suite):
    suite.write("cases/dev/cases.yaml", ONE_FAILS)
    suite.write("cases/holdout/h.yaml", "{id: h, input: h, require_text: h}")
    outage = suite.write("raise-d", "")
    suite.run()
    suite.run("--split", "holdout")
    outage.unlink()
    suite.write("cases/dev/cases.yaml", CASES)
    assert suite.run("--failed").verdicts == {"b": "pass", "d": "pass"}
    assert "nothing to rerun" in suite.run("--failed").messages


def test_regrade_applies_new_assertions_and_calls_no_agent(suite):
    suite.run()
    edited = ONE_FAILS.replace("input: c", "input: cc").replace("id: d,", "id: d, given: 1,")
    suite.write("cases/dev/cases.yaml", edited + "- {id: e, input: e, require_text: e}")
    verdicts = suite.run("--regrade").verdicts
    assert verdicts == {"a": "pass", "b": "fail", "c": "error", "d": "error", "e": "error"}
    assert calls(suite) == "abcd"


@pytest.mark.slow
def test_two_runs_at_once_do_not_collide(suite):
    with stalled_at_c(suite) as first:
        assert "still running" in suite.run("--resume").messages
        second = suite.run("a")
        (suite.root / "stall-c").unlink()
        report = json.loads(first.communicate(timeout=60)[0])
    assert (report["ok"], len(report["cases"]), second.verdicts) == (True, 4, {"a": "pass"})
    assert report["run"] != second.json["run"]


@pytest.mark.slow
def test_max_calls_stops_in_time_and_resume_finishes(suite):
    result = suite.run("--max-calls", 3, "-j", 4)
    assert (result.code, len(calls(suite))) == (3, 3)
    assert (suite.run("--resume").code, sorted(calls(suite))) == (0, [*"abcd"])
    assert suite.run("--max-calls", 4).code == 0


def test_max_calls_counts_turns(suite):
    suite.write("cases/dev/cases.yaml", "{turns: [{input: a}, {input: b}], require_text: b}")
    assert (suite.run("--max-calls", 1).code, calls(suite)) == (3, "a")


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [(b'"format":1', b'"format":2', 1, "upgrade"), (b'{"case":"b"', b"junk", 3, "damaged")],
)
def test_an_unreadable_run_is_refused_and_left_alone(suite, old, new, line, words):
    suite.run()
    file = trials_file(suite)
    content = file.read_bytes().replace(old, new)
    file.write_bytes(content)
    [problem] = suite.run("--resume").json["problems"]
    assert problem["line"] == line and words in problem["message"]
    assert file.read_bytes() == content


@needs("git")
def test_a_run_records_its_commit_and_stays_out_of_git(suite):
    commit = suite.commit()
    header = json.loads((suite.root / suite.run().json["run"] / "run.json").read_text())
    assert (header["format"], header["commit"]) == (1, commit)
    assert set(header["fingerprints"]) == {"cases", "sources", "adapter"}
    assert "reports/runs" not in suite.git("status", "--short", "--untracked-files=all")


@needs("git")
def test_resume_leaves_committed_files_to_git(suite):
    suite.write(".gitignore", "calls")
    suite.write("policy.md", "Refund.")
    suite.commit()
    assert "policy.md" not in (suite.root / suite.run().json["run"] / "run.json").read_text()
    assert suite.run("--resume").code == 0
    (suite.root / "policy.md").unlink()
    assert "policy.md changed" in suite.run("--resume").messages
