"""Input past each stated limit, with memory and processor time capped for every process."""

import io
import os
import zipfile

import openpyxl
import pytest

from tests.faults.kiosk import Kiosk
from tests.support import needs

pytestmark = needs("prlimit")

CAPPED = ("prlimit", f"--data={600 * 2**20}", "--cpu=15")
DEEP = "[" * 200_000 + "]" * 200_000
CASE = "input: hi\nrequire_text: hi\n"


def alias_bomb():
    levels = [f"  l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    return f"{CASE}given:\n  l0: &l0 [x]\n" + "\n".join(levels)


def merge_bomb():
    levels = [
        f"  l{n}: &l{n} {{<<: *l{n - 1}, k{n}: [*l{n - 1}, *l{n - 1}]}}" for n in range(1, 40)
    ]
    return f"{CASE}given:\n  l0: &l0 {{a: x}}\n" + "\n".join(levels)


def workbook_bomb():
    plain, packed = io.BytesIO(), io.BytesIO()
    openpyxl.Workbook().save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(packed, "w", 8, compresslevel=1) as bomb:
        for name in source.namelist():
            bomb.writestr(name, source.read(name) + b" " * 70 * 2**20 * ("sheet1" in name))
    return packed.getvalue()


PAST_A_LIMIT = {
    **{
        f"huge.{suffix}": (None, "64 MB")
        for suffix in ("yaml", "json", "jsonl", "csv", "tsv", "xlsx")
    },
    "packed.xlsx": (workbook_bomb, "64 MB"),
    "deep.yaml": (lambda: f"{CASE}given: {DEEP}", "100"),
    "indented.yaml": (lambda: f"{CASE}given:\n  {'- ' * 50_000}x", "100"),
    "deep.json": (lambda: f'{{"input": "hi", "given": {DEEP}}}', "100"),
    "deep.jsonl": (lambda: f'{{"input": "hi", "given": {DEEP}}}', "100"),
    "deep.csv": (lambda: f"input,require_text,given\nhi,hi,{'[' * 5000}{']' * 5000}", "100"),
    "aliases.yaml": (alias_bomb, "5,000,000"),
    "merges.yaml": (merge_bomb, "5,000,000"),
    "cycle.yaml": (lambda: f"{CASE}given: &a [*a]", "alias"),
    "k.yaml": (lambda: f"{CASE}k: 10001", "10,000"),
    "long-k.yaml": (lambda: f"{CASE}k: {'9' * 100_000}", "10,000"),
}


@pytest.fixture(scope="module")
def refusal(tmp_path_factory):
    kiosk = Kiosk(tmp_path_factory.mktemp("limits"))
    for name, (make, _) in PAST_A_LIMIT.items():
        file = kiosk.write(f"cases/dev/{name}", make() if make else b"")
        if not make:
            os.truncate(file, 4 * 2**30)
    result = kiosk.through(CAPPED, "run", "--json")
    assert (result.code, kiosk.calls) == (2, 0), result
    return result.json["problems"]


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_case_file_past_a_limit_is_refused_by_that_limit(refusal, name):
    messages = [each["message"] for each in refusal if each["file"] == f"cases/dev/{name}"]
    assert any(PAST_A_LIMIT[name][1] in message for message in messages), messages
    assert all(len(message) < 500 for message in messages)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("k = 10001", "10000"),
        (f"k = {'9' * 100_000}", "TOML"),
        (f"actions = {DEEP}", "nested"),
        (f"coverage.x = [{'[' * 300}{']' * 300}]", "100"),
        (f"{'a.' * 3000}a = 1", "100"),
    ],
    ids=["k", "long number", "too deep to read", "deep", "dotted"],
)
def test_a_setting_past_a_limit_is_refused(kiosk, setting, words):
    kiosk.write("evalkit.toml", f"{setting}\n{(kiosk.root / 'evalkit.toml').read_text()}")
    result = kiosk.through(CAPPED, "run", "--json")
    assert result.code == 2 and words in result.messages, result


@pytest.mark.slow
def test_a_reply_or_a_pattern_past_a_limit_costs_its_trial_only(kiosk):
    agent = """
        def reply(text):
            nested = []
            for _ in range(5000):
                nested = [nested]
            return {
                "large": "x" * 17 * 2**20,
                "nested": {"text": "x", "state": {"a": nested}},
                "nested-json": "[" * 200_000 + "]" * 200_000,
            }.get(text, "x" * 5000 + "!")
    """
    cases = r"""
        - {id: large, input: large, require_text: x}
        - {id: nested, input: nested, require_text: x}
        - {id: nested-json, input: nested-json, json: {$any: true}}
        - {id: pattern, input: a, forbid_text: {regex: '^(x|xx)+$'}}
        - {id: expression, input: a, expr: 'size(findall(text, "^(x|xx)+$")) == 0'}
        - {id: fine, input: a, require_text: x}
    """
    kiosk.write("agent.py", agent)
    kiosk.write("cases/dev/cases.yaml", cases)
    result = kiosk.through(CAPPED, "run", "--json")
    limits = {"large": "16 MB", "nested": "100", "nested-json": "100"}
    limits |= {"pattern": "second", "expression": "second"}
    assert result.verdicts == dict.fromkeys(limits, "error") | {"fine": "pass"}, result
    for case in result.json["cases"][:-1]:
        assert limits[case["id"]] in case["failures"][0]["message"], case
