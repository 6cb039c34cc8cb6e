"""Any bytes in a file that a user writes give a result or a refusal, through all of `lint`.

Random bytes seldom get past a parser, so most examples are a good file with some parts replaced.
"""

import io
import json
import re
import zipfile

import openpyxl
import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from evalkit.commands.lint import lint
from evalkit.core.errors import Refused
from evalkit.suite.config import load_project
from tests.faults.kiosk import Kiosk

CASES = r"""
defaults: {tags: [a], k: 2}
cases:
- id: one
  min_pass: 1
  given: {a: 1}
  tools: {look: [{args: {n: {$gt: 1}}, status: ok, result: 2}]}
  turns:
  - input: hi
    require_text: [x, {regex: a+, times: {min: 1, max: 2}}, {any: [{word: b}, {number: 3}]}]
    state: {a.0: {$in: [1, 2]}, b: {$not: {$regex: c}}}
    action: {is: [look], order: any, among: {name: look}}
  forbid_action: {name: pay, args: {sum: {$lte: 5}}}
  json: {a: {$unordered: [1]}}
  schema: {type: object, properties: {a: {pattern: b}}}
  expr: size(text) > 1
  python: agent:reply
invariants:
- {id: i, when: turn > 1, each: prompts, expr: item.text != "", max_violation_rate: 0.5}
"""
ROWS = [
    ["id", "turn", "input", "require_text", "state.a", "given.b", "action", "tools", "k"],
    ["one", "1", "hi", "x", "1", "true", "look", "{look: {result: 1}}", "2"],
    ["one", "2", "ho", "{regex: a}", "{$gt: 1}", "", "[]", "", ""],
]
PROBE = """
- id: p
  says: A fault.
  edits: [{file: rules.py, find: "30", replace: "31"}]
  env: {A: b}
  breaks: [refund, gate:evidence]
  output: a+
"""
CONFIG = """
cases = "cases"
probes = "probes"
reports = "reports"
k = 1
timeout = 5
adapter = "local"
min_pass_rate = { dev = 1.0 }
sources = ["rules.py", "*.md"]
columns = { Question = "input" }
coverage = { "state.a" = [1] }
build = ["true"]
[adapters.local]
type = "python"
target = "agent:reply"
path = ["."]
[evidence]
docs = ["NOTES.md"]
[gate.skip]
baseline = "none"
[[gate.check]]
name = "words"
type = "pattern"
files = ["*.py"]
regex = "a+"
[[gate.check]]
name = "tests"
type = "command"
run = ["true"]
"""
ODD = [
    *("", "null", "true", "0", "-1", "1.5", "1e999", "nan", "9" * 5000, "[]", "{}", "[[]]", "[{}]"),
    *(
        '""',
        '" "',
        '"\\u0000"',
        '"\\ud800"',
        '"("',
        f'["{"n" * 300}"]',
        '"**"',
        f'"{"n" * 300}"',
        "好",
    ),
    *('{"a": 1}', "{a = 1}", "[1]", '["\\u0000"]', "2031-04-09", "*a", "&a", "!!set", "\n", '"'),
]
WORD = re.compile(rb'"[^"\n<>]*"|[\w$.+-]+|\[[^][\n]*\]|\{[^{}\n]*\}')


@st.composite
def spoiled(draw, good):
    for _ in range(draw(st.integers(1, 3))):
        words = list(WORD.finditer(good))
        start, end = draw(st.sampled_from(words)).span()
        odd = st.sampled_from(ODD).map(str.encode)
        other = st.sampled_from([word[0] for word in words])
        good = good[:start] + draw(st.one_of(odd, odd, other, st.binary(max_size=3))) + good[end:]
    return good


def _workbook():
    book, packed = openpyxl.Workbook(), io.BytesIO()
    for row in ROWS:
        book.active.append(row)
    book.save(packed)
    with zipfile.ZipFile(packed) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "docProps" not in name}


def _zipped(parts):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


PARTS = _workbook()
GOOD = {
    "cases/dev/any.yaml": CASES.encode(),
    "cases/dev/any.json": json.dumps(yaml.safe_load(CASES)).encode(),
    "cases/dev/any.jsonl": json.dumps(yaml.safe_load(CASES)["cases"][0]).encode(),
    "cases/dev/any.csv": "\n".join(map(",".join, ROWS)).encode(),
    "cases/dev/any.tsv": "\n".join(map("\t".join, ROWS)).encode(),
    "cases/dev/any.xlsx": _zipped(PARTS),
    "cases/holdout/any.yaml": CASES.partition("invariants")[0].encode(),
    "probes/any.yaml": PROBE.encode(),
    "evalkit.toml": CONFIG.encode(),
}
SPOILED_WORKBOOKS = st.sampled_from([name for name in PARTS if "theme" not in name]).flatmap(
    lambda name: spoiled(PARTS[name]).map(lambda part: _zipped(PARTS | {name: part}))
)


@pytest.mark.slow
@pytest.mark.parametrize("name", GOOD)
def test_any_bytes_give_a_result_or_a_refusal(tmp_path, name):
    kiosk, good = Kiosk(tmp_path), GOOD[name]
    near = spoiled(good) | SPOILED_WORKBOOKS if name.endswith("xlsx") else spoiled(good)
    seen = set()

    @settings(max_examples=100)
    @given(st.one_of(near, near.map(bytes), near.map(bytes), st.binary()))
    @example(good)
    def check(content):
        kiosk.write(name, content)
        try:
            lint(load_project(kiosk.root), None, False)
            seen.add("green")
        except Refused as refusal:
            assert content != good, refusal
            assert refusal.problems and all(problem.message for problem in refusal.problems)
            seen.add("refused")

    check()
    assert seen == {"green", "refused"}
