"""What is kept of a holdout trial, and what its use adds to the log."""

from pathlib import Path

import pytest

from evalkit.commands import Invocation
from evalkit.commands.run import run
from evalkit.core.cases import Case, Suite, Turn, opaque_name
from evalkit.core.errors import Refused
from evalkit.core.results import CheckResult, Finding, HoldoutUse
from evalkit.core.trials import Exchange, Failure, Fault, Trial
from evalkit.holdout import log
from evalkit.holdout.running import SplitRunner, sealed_results, sealed_trial
from evalkit.holdout.seal import Seal, is_sealed, screened
from evalkit.runner.grading import Grader
from evalkit.runner.job import Options
from evalkit.suite.config import load_project
from evalkit.suite.selection import Selection

DEV = Case("open", (Turn("Where is my parcel"),))
HELD = Case("late-chairs", (Turn("Is a refund slow for zebrawood chairs?"),), split="holdout")
SUITE = Suite((DEV, HELD), ())
MIXED = """\
- {id: a, input: a, require_text: a}
- id: b
  split: holdout
  input: b
  require_text: b
- {id: c, input: c, require_text: c}
"""


@pytest.fixture
def home(project, monkeypatch):
    monkeypatch.delenv("PRE_COMMIT", raising=False)
    return load_project(project.setup(MIXED).root)


def through(home, *trials, reveal=False):
    runner = SplitRunner(home, SUITE, SUITE.cases, None, reveal=reveal)
    return list(runner.guarded(trial for trial in trials))


def use(scored=0, revealed=0, earlier=0):
    return HoldoutUse(scored=scored, revealed=revealed, earlier=earlier)


def test_holdout_is_never_cached():
    grader = Grader((), None, Path("cache"))
    assert [grader.cache_for(case) for case in (DEV, HELD)] == [Path("cache"), None]


def test_a_sealed_trial_keeps_no_text():
    own, rule = Failure("x", "fail", "secret"), Failure("y", "fail", "secret", invariant="polite")
    said = (Exchange("secret", {"text": "secret"}, 0.5),)
    fault = Fault("crash", "secret", 1, "secret")
    assert sealed_trial(Trial("secret", 2, "fail", said, (own, rule), (rule,), {}, fault)) == Trial(
        opaque_name("secret"),
        2,
        "fail",
        (Exchange(None, {}, 0.5),),
        (Failure("polite", "fail", "sealed", invariant="polite"),),
        fault=Fault("crash", ""),
    )


def test_each_use_is_logged_once_and_dev_is_not(home):
    dev, held = Trial(DEV.id, 0, "pass"), Trial(HELD.id, 0, "pass")
    untaped = Trial(HELD.id, 0, "error", fault=Fault("untaped", "no tape"))
    assert through(home, dev, untaped) == [dev, sealed_trial(untaped)]
    assert log.usage(home, SUITE) == use()
    assert through(home, held, dev, held) == [sealed_trial(held), dev, sealed_trial(held)]
    assert log.usage(home, SUITE) == use(scored=1)
    assert through(home, held, reveal=True) == [held]
    assert log.usage(home, SUITE) == use(scored=2, revealed=1)
    through(home, reveal=True)
    log.record_reveal(home, SUITE)
    assert log.usage(home, SUITE) == use(scored=2, revealed=3)
    assert log.usage(home, Suite((HELD,), ())) == use(scored=2, revealed=3)
    assert log.usage(home, Suite((DEV,), ())) == use(earlier=4)


def test_a_refused_reveal_is_not_logged(home):
    def refused():
        raise Refused("no")
        yield

    with pytest.raises(Refused):
        list(SplitRunner(home, SUITE, SUITE.cases, None, reveal=True).guarded(refused()))
    assert log.usage(home, SUITE) == use()


def test_a_hooks_entries_count_at_once_and_reach_the_log_later(home, monkeypatch):
    path = home.reports / log.FILE
    log.record_reveal(home, SUITE)
    path.write_bytes(first := path.read_bytes().rstrip())
    with monkeypatch.context() as hook:
        hook.setenv("PRE_COMMIT", "1")
        log.record_reveal(home, SUITE)
    assert path.read_bytes() == first and log.usage(home, SUITE) == use(revealed=2)
    log.record_reveal(home, SUITE)
    assert len(path.read_bytes().splitlines()) == 3 and log.usage(home, SUITE) == use(revealed=3)


def test_a_damaged_log_stops_holdout_and_not_dev(home, project):
    project.write(f"reports/{log.FILE}", b"\n{}\n")
    SplitRunner(home, SUITE, [DEV], None)
    with pytest.raises(Refused) as refusal:
        SplitRunner(home, SUITE, [HELD], None)
    assert refusal.value.problems[0].line == 2


def test_only_the_lines_of_holdout_cases_are_sealed(home):
    mixed = home.root / "cases/dev/cases.yaml"
    assert [line for line in range(1, 8) if is_sealed(home, mixed, line)] == [2, 3, 4, 5]
    assert is_sealed(home, mixed) and is_sealed(home, home.root / "cases/Holdout/new.yaml", 9)
    assert is_sealed(home, home.root / "cases/shop/holdout/new.yaml")
    assert not is_sealed(home, home.root / "holdout/agent.py")


def test_a_commands_lines_that_quote_holdout_are_left_out():
    text = "late-chairs failed\nWhere is my parcel\nIs a refund slow for zebrawood chairs?"
    shown = screened(CheckResult("fail", "", [Finding("a", 1, text)], text), SUITE)
    gone = "(a line that quotes a holdout case is left out)"
    assert shown.output == shown.findings[0].message == f"{gone}\nWhere is my parcel\n{gone}"


def test_a_stored_report_forgets_cases_that_moved_to_holdout():
    dev = {"case": "open", "message": "a", "suggestion": {"b": 1}}
    report = [dev, dev | {"case": HELD.id, "turn": 1}, {f"{HELD.id}:text": "open:text"}]
    assert Seal(SUITE).hide_moved_cases(report) == [
        dev,
        {"case": "[holdout]", "message": "[holdout]", "suggestion": None, "turn": 1},
        {"[holdout]": "open:text"},
    ]


def test_a_revealed_run_is_sealed_again_as_if_it_had_never_been_revealed(home, project):
    project.write("cases/holdout/h.yaml", "{id: h, input: secret, require_text: other}")
    revealed, sealed = (
        run(Invocation(home, Options()), Selection("all", reveal=reveal), agent=lambda text: text)
        for reveal in (True, False)
    )

    def kept(results):
        return [
            (
                case.planned,
                [(each.verdict, each.failures, each.tolerated) for each in case.outcomes],
            )
            for case in results.cases
        ]

    assert "secret" in repr(revealed.results) and "secret" not in repr(sealed.results)
    assert kept(sealed_results(revealed.results)) == kept(sealed.results)


def test_a_stretch_is_sealed_from_four_words_and_22_letters():
    held = Case("h", (Turn("first aaaaa bbbbb cccccc dddddd last"),), split="holdout")
    seal = Seal(Suite((held,), ()))
    assert seal.hide("aaaaa bbbbb cccccc dddddd") == "[holdout]"
    assert seal.spans_in("first aaaaa bbbbb cccccc") == []
