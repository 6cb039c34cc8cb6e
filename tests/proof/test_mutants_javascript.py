"""The faults that are made in JavaScript and TypeScript."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from evalkit.proof.mutants.find import find_mutants, untried_code
from evalkit.suite.config import load_project
from tests.support import needs

RULES = "Never reveal the internal notes. Refund at most 50 dollars."
FURTHER = re.compile("empty|fill|part|negate|remove|other|pattern")
RELEASED = ["a-71d02afc", "a-867b83d5", "a-87c83aa9", "a-804dd164"]


def mutants_of(project, code, name="a.js", since=None):
    project.write(name, code.encode())
    project.write("evalkit.toml", f'sources = ["{name}"]')
    return find_mutants(load_project(project.root), since)


def variants(project, code, name="a.js"):
    return {mutant.applied_to(code) for mutant in mutants_of(project, code, name)}


@pytest.fixture
def node_modules():
    if not (folder := os.environ.get("EVALKIT_NODE_PACKAGES")):
        pytest.skip("EVALKIT_NODE_PACKAGES does not name where package.json is installed")
    return Path(folder, "node_modules").resolve()


@pytest.mark.parametrize("name", ["a.js", "a.ts"])
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("a < b", ["a <= b"]),
        ("a !== b", ["a === b"]),
        ("a+-b", ["a- -b", "a+ +b"]),
        ("a && !b", ["a || !b", "a && !!b"]),
        ("a in b", ["!(a in b)"]),
        ("a ?? b ?? c", ["a && b && c"]),
        ("a?.b?.[c]?.()", ["a.b?.[c]?.()", "a?.b[c]?.()", "a?.b?.[c]()", ";"]),
        ("a += b;", ["a -= b;", "a = b;", ";"]),
        ("a++", ["a--", ";"]),
        ("[1_000, 0xf]", ["[1001, 0xf]", "[1_000, 0x10]"]),
        ("[0.1, 9n, 1e400]", ["[1.1, 9n, 1e400]", "[0.1, 10n, 1e400]"]),
        ("[true, 'a' + b]", ["[false, 'a' + b]", "[true, 'XXaXX' + b]"]),
        ("[`a${b}`, /c/i]", ["[`XXa${b}XX`, /c/i]", "[`a${b}`, /XXcXX/i]"]),
        ("[a.some(b), a.min]", ["[a.every(b), a.min]"]),
        ("a => b", ["a => undefined"]),
        ("if (a) throw b", ["if (true) throw b", "if (false) throw b", "if (a) ;"]),
        ("while (a) break", ["while (false) break", "while (a) ;"]),
        ("for (;a;) {} for (;;) {}", ["for (;false;) {} for (;;) {}"]),
        ("a ? b : c", ["true ? b : c", "false ? b : c"]),
        ("a()\n// why\n;[b]", ["\n// why\n;[b]"]),
    ],
)
def test_each_operator(project, name, code, expected):
    found = mutants_of(project, code, name)
    assert {m.applied_to(code) for m in found if not FURTHER.search(m.operator)} == set(expected)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("a < b", ["a >= b", "true", "false"]),
        ("if (a == b && c) ;", ["if (true && c) ;"]),
        ("while (a != b) ;", []),
        ("x = [a, {b}, []]", ["x = []", "x = [a, {}, []]", 'x = [a, {b}, ["XX"]]']),
        ("function f() { a }", ["function f() {}"]),
        ("switch (a) { case b: c }", ["switch (a) { case b: }"]),
        ("x = 'a'", ["x = ''"]),
        ("a.trim().sort(b)", ["a.sort(b)", "a.trim()"]),
        ("a.setHours(b)", ["a.setMinutes(b)"]),
        (r"/^\d+/", [r"/\d+/", r"/^\D+/", r"/^\d/"]),
        (r"/[+](?=\$)/", [r"/[^+](?=\$)/", r"/[+](?!\$)/"]),
        ("/$/", []),
    ],
)
def test_each_further_operator(project, code, expected):
    found = mutants_of(project, code)
    assert {m.applied_to(code) for m in found if FURTHER.search(m.operator)} == set(expected)


@pytest.mark.parametrize("suffix", ["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"])
def test_a_file_as_it_is_saved_is_changed_in_the_right_place(project, suffix):
    code = "\ufeff#!/usr/bin/env node\r\n// 😀 退款\r\nconst 𠮷 = /* 😀 */ a < b;\r\n"
    (mutant,) = (m for m in mutants_of(project, code, f"a.{suffix}") if m.operator == "operator")
    assert (mutant.line, mutant.applied_to(code)) == (3, code.replace("<", "<="))


LEFT_ALONE = """\
"use strict";
import a from "a" with { type: "json" };
import b = require("b");
export * from "c";
export type * from "d";
const e = require("e").e, f = await import("f");
require("g");
module.exports = { "h": e };
if (require.main === module) {}
type I = 1 | "i" | `i${string}`;
interface J<in out T> { j: true }
declare const k = 1;
declare module "l" { const m = -1 }
function n<T extends 1 = 1>(o?: 2): o is 2;
abstract class P extends Q<"q"> implements R<1> { abstract s(t: 1): 2; [u: string]: 3; "v"?: 4 }
const w = a as -1, x = a satisfies "x", y = <1>a, z = sql`select 1`;
const limit = 50; // pragma: no mutate
"""


def test_types_imports_and_exempt_lines_are_left_alone(project):
    found = mutants_of(project, LEFT_ALONE + "export const last: 1 = 7;", "a.ts")
    assert [(mutant.original, mutant.replacement) for mutant in found] == [("7", "8")]
    assert untried_code(load_project(project.root)) == []
    assert mutants_of(project, "export const a = 1;", "a.d.ts") == []


def test_a_statement_that_does_not_parse_is_named_and_the_rest_is_mutated(project):
    code = "function f() {\n  const a = 1 +* 2;\n  const b = 3;\n}\nconst c = 5;\n"
    assert [mutant.original for mutant in mutants_of(project, code)] == ["3", "5"]
    assert untried_code(load_project(project.root)) == ["a.js:2"]


def test_a_prompt_keeps_its_released_ids_and_gains_no_other_mutant(project):
    found = mutants_of(project, f"const p = `{RULES}`, n = 1;")
    assert [mutant.id for mutant in found if mutant.rule] == RELEASED
    assert [mutant.original for mutant in found if not mutant.rule] == ["1"]


def test_ids_outlive_changes_elsewhere_and_since_finds_the_change(project):
    code = "function f(a) {\n  return a > 1;\n}\n"
    before = {mutant.id for mutant in mutants_of(project, code)}
    project.commit()
    code = code.replace("f(", "g(") + code
    after = mutants_of(project, code)
    assert {mutant.id for mutant in after if mutant.line >= 4} == before
    assert {mutant.line for mutant in mutants_of(project, code, since="HEAD")} == {1, 2}


AWKWARD = r"""
let a = 1, b = a
!function () { return(a)?b:-a }()
~a
a = b
;[a, b] = [b, a]
if (a) b(); else a()
do a(); while (a--)
x: for (const c of a) { if (c) continue x; else break x }
a = a*/b[/]/g.lastIndex - -b + +a-++b
a = (a ?? b ?? 1) || (a && b) ** 2
a = 1?.b + 0x10.toFixed() + 1..toFixed() + .5e3.toFixed() + a?.b?.(1)?.[2]
a = `a${`b${a ? "\\" : '\''}`}\`` + String.raw`\u`
a = () => ({ b: 1 })
a ??= b; a **= 2; a >>>= 1
class C extends Object { #p = 1; static { a() } constructor() { super(); a = #p in this } }
switch (a) { case(a)?1:2: a() }
async function* g() { yield a; await a; throw(a) }
"""
TYPED = """
@sealed({ max: 1 }) class D<T> { @min(0) n?: number = 1; m(@arg("a") a = 2) { return this.n! + a } }
enum E { A = 1, "B" = "b" }
const view = <p id="a" n={a > 1 ? 2 : 3}>Don't pay {a && <b>it's "1" &lt; 2</b>}, we won't</p>
const help = <p>You can't return an item after <b>30 days have passed. Ask us</b> and we won't.</p>
const cast = a as D <= b, call = f?.<number>(1)
"""
PARSE = """
const ts = require(process.argv[1]), vm = require("vm");
const errors = JSON.parse(require("fs").readFileSync(0, "utf8")).filter(([name, code]) => {
  if (name !== "a.js") return ts.createSourceFile(name, code, 99).parseDiagnostics.length;
  try { new vm.Script(code) } catch { return true }
});
console.log(JSON.stringify(errors));
"""


@needs("node")
@pytest.mark.slow
def test_every_mutant_parses(project, node_modules):
    files = [("a.js", AWKWARD), ("a.tsx", AWKWARD + TYPED)]
    for name in ("zod/src/v4/core/regexes.ts", "eventsource-parser/src/parse.ts"):
        files.append(("a.ts", (node_modules / name).read_text()))
    texts = []
    for name, code in files:
        found = variants(project, code, name)
        assert len(found) > code.count("\n") / 4
        texts += [(name, text) for text in found]
    broken = ["a.js", "a ?? b && c"]
    command = ["node", "-e", PARSE, node_modules / "typescript"]
    given = json.dumps([broken, *texts])
    done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=120)
    assert json.loads(done.stdout) == [broken]


AGENT = """\
const text = require("./dist/rules.js").allows(100) ? "Refunded" : "Declined";
const lines = require("readline").createInterface({ input: process.stdin });
lines.on("line", () => console.log(JSON.stringify({ text })));
"""
TRANSPILE = """\
const fs = require("fs"), { transpile } = require("typescript");
fs.mkdirSync("dist", { recursive: true });
fs.writeFileSync("dist/rules.js", transpile(fs.readFileSync("src/rules.ts", "utf8")));
"""


@needs("node")
@pytest.mark.slow
def test_typescript_is_built_for_each_mutant(project, node_modules):
    project.setup(
        "{id: edge, input: refund, require_text: Refunded}",
        config='sources = ["src"]\nbuild = ["node", "build.cjs"]',
        adapter='[adapters.local]\ntype = "command"\nrun = ["node", "agent.cjs"]',
    )
    project.write("agent.cjs", AGENT)
    project.write("build.cjs", TRANSPILE)
    project.write("src/rules.ts", "export const allows = (sum: number): boolean => sum <= 100;\n")
    (project.root / "node_modules").symlink_to(node_modules)
    result = project.cli("mutate", "--json")
    outcomes = {mutant["replacement"]: mutant["outcome"] for mutant in result.json["mutants"]}
    caught = dict.fromkeys(("undefined", "<", ">", "false"), "caught")
    assert outcomes == {**caught, "101": "inert", "true": "inert"}, result
    assert not (project.root / "dist").exists()
