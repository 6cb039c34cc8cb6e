"""`--shard` and `merge`, for `run` and `mutate`."""

import json
import re
import shutil

import pytest

from tests.cluster.shop import comparable, mixed_suite, refund_rules
from tests.support import Project, wait_until

EVERYTHING = ("--split", "all")


def copy_of(project, folder):
    return Project(shutil.copytree(project.root, folder))


def junit(project):
    text = (project.root / "junit.xml").read_text()
    return re.sub(r' (time|timestamp)="[^"]*"|reports/runs/[\w-]+', "", text)


def ids(result):
    return [case["id"] for case in result.json["cases"]]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Its baseline is from before one case broke and another was mended."""
    project = mixed_suite(Project(tmp_path_factory.mktemp("home")))
    agent = (project.root / "agent.py").read_text()
    project.write("agent.py", agent.replace('"say 3"', '"say 4"'))
    project.run()
    assert project.cli("baseline").code == 0
    project.write("agent.py", agent)
    return project


@pytest.fixture(scope="module")
def shards(home, tmp_path_factory):
    """Each is made in a checkout of its own, and its folder is copied back."""
    made = {}
    for number in (3, 1, 2):
        other = copy_of(home, tmp_path_factory.mktemp("machine") / "checkout")
        result = other.run(*EVERYTHING, "--shard", f"{number}/3")
        folder = tmp_path_factory.mktemp("artifact") / "run"
        made[shutil.copytree(other.root / result.json["run"], folder)] = result
    return made


@pytest.mark.slow
def test_merged_shards_equal_a_local_run(home, shards):
    local = home.run(*EVERYTHING, "--junit", "junit.xml")
    local_junit = junit(home)
    merged = home.cli("merge", *shards, "--json", "--junit", "junit.xml")
    assert (merged.code, comparable(merged)) == (1, comparable(local))
    assert junit(home) == local_junit
    assert set(local.verdicts.values()) == {"pass", "fail", "error", "skip"}
    assert all(name in json.dumps(merged.json["baseline"]) for name in ("c3", "c4"))
    assert merged.json["splits"]["holdout"]["cases"] == 4
    folders = [*shards, home.root / merged.json["run"]]
    assert not any(b"hidden" in file.read_bytes() for f in folders for file in f.iterdir())

    assert sorted(name for shard in shards.values() for name in ids(shard)) == sorted(ids(local))
    assert all(map(ids, shards.values()))
    assert set(ids(home.run("--failed"))) == {"c3", "raises"}


@pytest.mark.slow
def test_new_cases_and_another_order_move_no_case(home, shards, tmp_path):
    other = copy_of(home, tmp_path / "other")
    cases = json.loads((other.root / "cases/dev/cases.yaml").read_text())
    new = [{"id": f"new{n}", "input": "a", "require_text": "a"} for n in range(5)]
    other.write("cases/dev/cases.yaml", json.dumps(new + cases[::-1]))
    after = ids(other.run(*EVERYTHING, "--shard", "3/3"))
    assert {name for name in after if "new" not in name} == set(ids(next(iter(shards.values()))))


@pytest.mark.slow
def test_gaps_overlaps_and_whole_runs_are_refused(home, shards):
    three, one, two = shards
    whole = min(home.root.glob("reports/runs/*"))
    before = set(home.root.glob("reports/runs/*"))
    for given, words in [
        ([one, three], "a gap: shard 2/3"),
        ([one, two, three, two], "an overlap: shard 2/3"),
        ([one, two, three, whole], "not made with --shard"),
        ([one, "nowhere"], "nowhere"),
    ]:
        result = home.cli("merge", *given, "--json")
        assert result.code == 2 and words in result.messages, result
    assert set(home.root.glob("reports/runs/*")) == before


@pytest.mark.slow
def test_shards_that_were_not_run_alike_are_refused(home, shards, tmp_path):
    other = copy_of(home, tmp_path / "other")
    for name, old, new in [
        ("agent.py", "say 3", "say 5"),
        ("cases/dev/cases.yaml", "say 1", "say one"),
        ("evalkit.toml", 'reply"', 'reply"\nidempotent = true'),
    ]:
        other.write(name, (other.root / name).read_text().replace(old, new))
    odd = other.root / other.run("-k", 1, "--tag", "t", "--shard", "3/4").json["run"]
    result = home.cli("merge", *list(shards)[1:], odd, "--json")
    assert result.code == 2, result
    for words in (
        "cases'",
        "sources'",
        "adapter's",
        " k",
        "split",
        "number of shards",
        "selection",
    ):
        assert words in result.messages, result


@pytest.mark.slow
def test_an_empty_shard_is_not_green_and_still_merges(project):
    project.setup("{id: only, input: a, require_text: a}")
    parts = [project.run("--shard", f"{n}/2") for n in (1, 2)]
    assert sorted((len(ids(part)), part.code) for part in parts) == [(0, 3), (1, 0)]
    merged = project.cli("merge", *(part.json["run"] for part in parts), "--json")
    assert (merged.code, merged.verdicts) == (0, {"only": "pass"})


@pytest.mark.slow
def test_a_killed_shard_merges_as_unfinished_and_can_be_resumed(project):
    agent = """
        import os, time

        def reply(text):
            if text == "2" and not os.path.exists("waiting"):
                open("waiting", "w").close()
                time.sleep(60)
            return text
    """
    cases = [{"id": f"c{n}", "input": str(n), "require_text": str(n)} for n in range(4)]
    project.setup(json.dumps(cases), agent)
    with project.start("run", "--shard", "1/1", "-j", 1) as process:
        wait_until((project.root / "waiting").exists)
        process.kill()
    (shard,) = project.root.glob("reports/runs/*")
    early = project.cli("merge", shard, "--json")
    assert (early.code, list(early.verdicts.values())) == (3, ["pass", "pass", "error", "error"])
    assert project.run("--resume", "--shard", "1/1").code == 0
    assert project.cli("merge", shard).code == 0


@pytest.mark.slow
def test_merged_shards_of_mutate_equal_a_local_run(project, tmp_path):
    other = copy_of(refund_rules(project), tmp_path / "other")
    parts = [other.cli("mutate", "--shard", f"{n}/2", "--json") for n in (2, 1)]
    folders = [other.root / part.json["run"] for part in parts]
    local, merged = project.cli("mutate", "--json"), project.cli("merge", *folders, "--json")
    assert (merged.code, comparable(merged)) == (local.code, comparable(local))
    names = [[mutant["id"] for mutant in each.json["mutants"]] for each in (*parts, local)]
    assert all(names) and sorted(names[0] + names[1]) == sorted(names[2])

    stopped = other.cli("mutate", "--shard", "1/2", "--max-calls", 0, "--json").json["run"]
    unfinished = project.cli("merge", folders[0], other.root / stopped)
    assert unfinished.code == 3 and "did not run" in unfinished.out, unfinished
    other.write("rules.py", "LIMIT = 50\nFEE = 4\n")
    edited = other.root / other.cli("mutate", "--shard", "1/2", "--json").json["run"]
    for given, words in [
        (folders[:1], "a gap: shard 1/2"),
        (folders * 2, "an overlap"),
        ([folders[0], edited], "fingerprints"),
        ([*folders, project.run("--shard", "1/1").json["run"]], "only with each other"),
    ]:
        result = project.cli("merge", *given, "--json")
        assert result.code == 2 and words in result.messages, result
