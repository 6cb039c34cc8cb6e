"""Files that an earlier evalkit wrote are opened whole by the commands that use them."""

import csv
import json
import re

import pytest

from evalkit.core.formats import FORMAT
from tests.formats.kept import FROM_CACHE, HERE, PART_OF_MUTATE, unpack

NO_CALLS = ("--max-calls", 0)


@pytest.fixture(params=range(1, FORMAT + 1), ids="format {}".format)
def old(request, tmp_path):
    return unpack(HERE / f"format-{request.param}", tmp_path / "project")


def stored(project, name):
    return json.loads((project.root / "reports" / name).read_bytes())


def runs(project, is_wanted):
    headers = sorted(project.root.glob("reports/runs/*/run.json"))
    return [file.parent for file in headers if is_wanted(json.loads(file.read_bytes()))]


def shards_of_run(project):
    return runs(project, lambda header: header.get("shard"))


def shards_of_mutate(project):
    return sorted(file.parent for file in project.root.glob("reports/runs/*/mutation.json"))


def tally(result, split):
    return [result.json["splits"][split][key] for key in ("passed", "failed", "errored", "skipped")]


@pytest.mark.slow
def test_a_report_shows_every_stored_result_and_finds_none_stale(old):
    result = old.cli("report", "--json")
    assert (result.json["verdict"], result.json["stale"]) == ("green", {}), result
    page = (old.root / result.json["file"]).read_text()
    mutant = stored(old, "mutation.json")["rows"][0]["mutant"]["id"]
    assert mutant in page and "NOTES.md" in page and "zebrawood" not in page
    rows = list(csv.reader(old.cli("report", "--format", "csv", "-o", "-").out.splitlines()))
    assert sorted(cell for row in rows for cell in row if cell in ("pass", "skip")) == [
        *["pass"] * 4,
        "skip",
    ]


def test_the_receipt_verifies_until_the_project_changes(old):
    assert old.cli("gate", "--verify").code == 0
    old.write("rules.py", "DAYS = 30\n")
    assert "content changed" in old.cli("gate", "--verify").out


@pytest.mark.slow
def test_runs_are_resumed_and_regraded_without_the_agent(old):
    assert tally(old.run("--resume", *NO_CALLS), "dev") == [3, 0, 0, 1]
    assert tally(old.run("--resume", "--split", "holdout", *NO_CALLS), "holdout") == [1, 0, 0, 0]
    cases = old.root / "cases/dev/cases.yaml"
    cases.write_bytes(cases.read_bytes().replace(b"{n: 1}", b"{n: 5}"))
    assert tally(old.run("--regrade", *NO_CALLS), "dev") == [2, 1, 0, 1]


def test_shards_merge_into_the_whole(old):
    assert tally(old.cli("merge", "--json", *shards_of_run(old)), "dev") == [3, 0, 0, 1]
    whole = stored(old, "mutation.json")
    assert old.cli("merge", *shards_of_mutate(old)).code == 0
    for row in whole["rows"]:
        row["result"].setdefault("witnesses", [])  # a key that older files lack
    assert stored(old, "mutation.json")["rows"] == whole["rows"]


@pytest.mark.slow
def test_mutate_goes_on_from_its_journal(old):
    result = old.cli(*PART_OF_MUTATE, "--json")
    assert 0 < result.json["resumed"] < len(result.json["mutants"]) == 3, result


@pytest.mark.slow
def test_a_cached_reply_is_used_but_one_of_a_newer_format_is_a_miss(old):
    hit = old.cli(*FROM_CACHE, *NO_CALLS, "--json")
    assert (hit.code, hit.json["usage"]["cache_hits"]) == (0, 1), hit
    make_newer(old, "reports/cache/*.json")
    assert old.cli(*FROM_CACHE, *NO_CALLS).code == 3


@pytest.mark.slow
def test_the_gate_uses_the_baseline_the_debts_the_probe_and_the_found_case(old):
    then, now = stored(old, "gate.json"), old.cli("gate", "--json").json
    assert [(check["name"], check["verdict"]) for check in now["checks"]] == [
        (check["name"], "pass") for check in then["checks"]
    ]
    assert [each["outcome"] for each in old.cli("probe", "--json").json["probes"]] == ["caught"]
    assert list(old.run("--tag", "fuzz").verdicts.values()) == ["pass"]
    (old.root / "reports/ratchets.json").unlink()
    assert old.cli("evidence").code == 1


def test_the_baseline_and_the_holdout_log_are_counted_on_from(old):
    old.write("rules.py", "DAYS = 29\nFEE = 3\n")
    result = old.cli("run", "--split", "all")
    assert "scored 3 times" in result.out and re.search(r"regressed.*refund", result.out), result


def make_newer(project, pattern):
    files = list(project.root.glob(pattern))
    for file in files:
        text = re.sub(r'(format"?: ?)\d+', rf"\g<1>{FORMAT + 1}", file.read_text(), count=1)
        file.write_text(text)
    return {file: file.read_bytes() for file in files}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("reports/runs/*/run.json", ["run", "--resume"]),
        ("reports/runs/*/cases.jsonl", ["run", "--regrade"]),
        ("reports/runs/*/trials.jsonl", ["report"]),
        ("reports/runs/*/mutation.json", ["merge"]),
        ("reports/mutating/*.jsonl", PART_OF_MUTATE),
        ("reports/probe.json", ["report"]),
        ("reports/mutation.json", ["report"]),
        ("reports/evidence.json", ["report"]),
        ("reports/gate.json", ["report"]),
        ("reports/baseline.json", ["baseline"]),
        ("reports/ratchets.json", ["ratchet", "--adopt"]),
        ("reports/holdout-log.jsonl", ["run", "--split", "holdout"]),
        ("probes/*.yaml", ["probe"]),
        ("cases/dev/found.yaml", ["run"]),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_newer_format_is_refused_with_advice_and_left_as_it_is(old, pattern, words):
    files = make_newer(old, pattern)
    result = old.cli(*words, *(shards_of_mutate(old) if words == ["merge"] else ()), "--json")
    assert result.code == 2, result
    [problem] = result.json["problems"]
    assert old.root / problem["file"] in files and "upgrade evalkit" in problem["message"]
    assert {file: file.read_bytes() for file in files} == files
