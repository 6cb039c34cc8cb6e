import json

import pytest

from tests.support import PYTHON_ADAPTER
from tests.tau_bench import TauBench

AGENT = """
import collections, json
seen = collections.Counter()

def reply(text):
    mood = json.load(open("moods.json")).get(text)
    seen[text] += 1
    if mood == "crash":
        raise RuntimeError
    return "no" if mood == "fail" or (mood == "flaky" and seen[text] % 2) else "yes"
"""
LENIENT = "concurrency = 1\nmin_pass_rate = { dev = 0.0, holdout = 0.0 }\n"
KINDS = ("regressed", "fixed", "new", "changed", "removed", "skipped")


def cases(names, **changes):
    return json.dumps(
        [{"id": n, "input": n, "require_text": "yes", **changes.get(n, {})} for n in names]
    )


def moods(project, fail="", **others):
    named = {name: mood for mood, names in {"fail": fail, **others}.items() for name in names}
    project.write("moods.json", json.dumps(named))


def start(project, names, config="", **mood):
    moods(project.setup(cases(names), AGENT, LENIENT + config), **mood)
    return project


def record(project, *flags):
    project.run(*flags)
    result = project.cli("baseline", "--json")
    assert result.code == 0, result
    return result.json


def stored(project):
    return (project.root / "reports/baseline.json").read_text()


def lists(found):
    return {kind: "".join(found[kind]) for kind in KINDS if found[kind]}


@pytest.mark.slow
def test_a_run_lists_each_kind_of_change(project):
    record(start(project, "abcdef", fail="b"))
    edits = {"c": {"require_text": "yes!"}, "e": {"skip": "later"}, "f": {"tags": ["moved"]}}
    project.write("cases/dev/cases.yaml", cases("gfecba", **edits))
    moods(project, "ag")
    result = project.run()
    assert lists(result.json["baseline"]) == dict(zip(KINDS, "abgcde", strict=True))
    assert (result.code, result.json["reasons"]) == (1, ["1 dev case regressed (a)"])
    assert "1 dev regressed: a" in project.cli("run").out
    selected = project.run("f")
    assert (selected.code, lists(selected.json["baseline"])) == (0, {"removed": "d"})


@pytest.mark.slow
def test_the_file_reads_as_a_diff_and_is_not_ignored(project):
    record(start(project, "cab"))
    before = stored(project)
    record(project)
    assert stored(project) == before and list(json.loads(before)["cases"]) == list("abc")
    moods(project, "b")
    record(project)
    (line,) = set(stored(project).split("\n")) - set(before.split("\n"))
    assert line.startswith('    "b": {"verdict": "fail"')
    project.commit()
    assert "reports/baseline.json" in project.git("ls-files")


@pytest.mark.slow
def test_a_partial_or_inconclusive_run_is_refused(project):
    start(project, "ab")
    assert "evalkit run" in project.cli("baseline", "--json").messages
    record(project)
    before = stored(project)
    moods(project, crash="b")
    for flags, says in ((["a"], "only some"), (["--max-calls", 1], "finish"), ([], "inconclusive")):
        project.run(*flags)
        result = project.cli("baseline", "--json")
        assert result.code == 2 and says in result.messages, result
    assert stored(project) == before


@pytest.mark.slow
def test_holdout_is_taken_in_as_digests(project):
    start(project, "a")
    holdout = project.write("cases/holdout/h.yaml", cases("甲乙"))
    project.run("--split", "holdout", "--reveal")
    project.run("--split", "holdout", "--sample", 1)
    taken = record(project)
    assert taken["cases"] == {"dev": 1, "holdout": 2} and "left out" in taken["notes"][0]
    assert stored(project).isascii() and "\\u" not in stored(project)
    moods(project, "甲")
    sealed = project.run("--split", "holdout")
    assert sealed.code == 1 and sealed.text.isascii()
    assert sealed.json["baseline"]["splits"]["holdout"]["regressed"] == 1
    assert project.run("--split", "all", "--reveal").json["baseline"]["regressed"] == ["甲"]

    (project.root / "reports/runs").rename(project.root / "elsewhere")  # as in a fresh clone
    assert record(project)["cases"]["holdout"] == 2
    holdout.unlink()
    assert project.run("--split", "all").json["baseline"]["splits"]["holdout"]["removed"] == 2
    assert project.cli("baseline", "--json").json["cases"]["holdout"] == 0


@pytest.mark.slow
def test_the_significant_rule_needs_a_drop_beyond_chance(project):
    record(start(project, "abcdez", '[baseline]\nrule = "significant"', fail="z"))
    for failing, code, p in (("abcdz", 0, 1 / 16), ("abcdez", 1, 1 / 32), ("abcde", 0, 7 / 64)):
        moods(project, failing)
        result = project.run()
        assert (result.code, result.json["baseline"]["splits"]["dev"]["p_drop"]) == (code, p)
    start(project, "abcdez", '[baseline]\nrule = "significant"\nalpha = 0.2', fail="abcde")
    assert "significant drop" in project.run().json["reasons"][0]


@pytest.mark.slow
def test_a_flaky_regression_points_to_the_other_rule(project):
    record(start(project, "ab", "k = 2"))
    moods(project, flaky="a")
    assert 'rule = "significant"' in project.run().json["reasons"][0]


@pytest.mark.slow
def test_another_adapter_or_k_is_not_like_for_like(project):
    record(start(project, "a"))
    assert project.run().json["baseline"]["notes"] == []
    project.write("evalkit.toml", PYTHON_ADAPTER.replace("local", "other") + 'path = ["."]')
    adapter, k = project.run("-k", 2).json["baseline"]["notes"]
    assert "local, now other" in adapter and "k differs" in k and "not like for like" in k


@pytest.mark.slow
def test_an_unreadable_baseline_is_refused_and_kept(project):
    record(start(project, "a"))
    good = stored(project)
    for command, text, says in (
        ("run", good[:-3], "damaged"),
        ("run", good.replace('"pass"', '"fine"'), "damaged"),
        ("lint", good.replace('"holdout"', '"holdut"'), "damaged"),
        ("baseline", good.replace('"format": 1', '"format": 2'), "upgrade"),
    ):
        project.write("reports/baseline.json", text)
        result = project.cli(command, "--json")
        assert result.code == 2 and says in result.messages, result
        assert result.json["problems"][0]["file"] == "reports/baseline.json"
        assert stored(project) == text


@pytest.mark.slow
def test_compare_shows_what_flipped_and_what_it_cannot_tell(project):
    first = start(project, "abcd", fail="d").run().json["run"]

    def compared():
        return project.cli("compare", first.split("/")[-1], "latest", "--json")

    assert (compared().code, compared().json["p_value"]) == (0, 1)
    project.run("a")
    assert lists(compared().json) == {}
    moods(project, crash="abc")
    project.run()
    assert compared().code == 3 and "3 of 4 dev cases errored" in compared().json["reasons"][0]
    moods(project, "ab")
    project.write("cases/dev/cases.yaml", cases("abde"))
    project.run()
    found = compared().json
    assert lists(found) == {"regressed": "ab", "fixed": "d", "new": "e", "removed": "c"}
    assert (found["ok"], found["p_value"], found["p_drop"]) == (False, 1, 0.5)
    assert "3 of 3 cases flipped" in project.cli("compare", first, "latest").out
    assert project.cli("compare", first, "nothing").code == 2


@pytest.mark.slow
def test_two_trials_of_one_real_model_differ_only_by_noise(project, real_data):
    from statsmodels.stats.contingency_tables import mcnemar

    bench = TauBench(real_data)
    bench.reward_project(project)
    records = json.loads((project.root / "recordings.json").read_text())
    config = (project.root / "evalkit.toml").read_text().replace("k = 4", "k = 1")
    project.write("evalkit.toml", config)
    runs = []
    for trial in (0, 1):
        project.write("recordings.json", json.dumps([r for r in records if r["trial"] == trial]))
        runs.append(project.run().json["run"])
    drops = {task: bench.rewards[task, 0] - bench.rewards[task, 1] for task in bench.tasks}
    regressed, fixed = ([task for task in drops if drops[task] == d] for d in (1, -1))
    assert regressed and fixed
    found = project.cli("compare", *runs, "--json")
    assert (found.code, found.json["regressed"], found.json["fixed"]) == (1, regressed, fixed)
    reference = mcnemar([[0, len(regressed)], [len(fixed), 0]], exact=True).pvalue
    assert found.json["p_value"] == pytest.approx(reference)
    project.write("evalkit.toml", config + '[baseline]\nrule = "significant"')
    assert project.cli("compare", *runs).code == 0
