import pytest

from evalkit.checks.base import custom_checks
from evalkit.core.errors import Refused
from evalkit.suite.config import load_project

FACTS = """files = ["**/*"]
facts = { MAX_ROUNDS = "limits.py", "退款时限" = "policy.md" }"""
HEAD = "| Fact | File | Writer | Allowed use |\n|---|---|---|---|\n"
ROWS = "| Task status | tasks.json | lead | read |\n| 退款时限 | policy.md § 2 | legal | quote |\n"


def authority(project, settings, files):
    project.write("evalkit.toml", f'[[gate.check]]\nname = "one"\ntype = "authority"\n{settings}')
    homes = {"limits.py": "MAX_ROUNDS = 3\n", "policy.md": "## 退款时限\n"}
    for name, text in (homes | files).items():
        project.write(name, text.encode() if isinstance(text, str) else text)
    loaded = load_project(project.root)
    return custom_checks(loaded)[0].check(loaded, {})


def table(project, text, settings=""):
    files = {"docs/AUTHORITY.md": text, "docs/tasks.json": "{}", "docs/policy.md": "Seven days."}
    return authority(project, f'table = "docs/AUTHORITY.md"\n{settings}', files)


def named(samples):
    return {
        f"{index}.{suffix}": text.replace("@", "MAX_ROUNDS") + "\n"
        for suffix, texts in samples.items()
        for index, text in enumerate(texts)
    }


DEFINITIONS = {
    "py": [
        *("@ = 5", "@: int = 5", "@: int", "a, @ = 1, 2", "@, a = 1, 2", "(a, @) = 1, 2"),
        *("self.@ = 5", "if a: @ = 5", "def @(): pass", "a = @ = 5", "@ += 1", 'c["@"] = 5'),
        *('c = {\n  "a": 1,\n  "@": 5}', "默认退款时限 = 7", 'f("(")\n@=5'),
    ],
    "ts": [
        *("export const @: number = 5;", "let a = 1, @ = 2;", "f({ @: 5 })", "exports.@ = 5"),
        *("enum E {\n  A,\n  @,\n}", "class A {\n  static readonly @ = 5\n}", "let @;"),
        *("f(() => {\n  @ = 5\n})", "interface A { @?: number }", "x = {'@': 5}"),
    ],
    "go": ["const @ = 5", "const (\n\tA = iota\n\t@\n)", "var @ int", "@, ok := f()", "@ := 5"],
    "java": ["class A { static final int @ = 5; }", "private int @;"],
    "c": ["#define @ 5"],
    "rs": ["pub const @: u32 = 5;"],
    "json": ['{"a": {"@": 5}}', '{\n "退款时限": 7\n}'],
    "yaml": ["a:\n  @: 5", "- @: 5", "a: {b: 1, @: 5}", '"@": 5', "标准退款时限: 7"],
    "toml": ["@ = 5", "a.@ = 5", "[a.@]", 'a = { "退款时限" = 7 }'],
    "sh": ["export @=5"],
    "env": ["@=5"],
    "md": [
        *("## `@`", "@\n===", "| a | b |\n|-|-|\n| **@** | 5 |", "a | b\n-|-\n@ | 5", "@: 5"),
        *("- **@**: 5", "1. **@:** 5", "> MAX\\_ROUNDS (default): 5", "---\n@: 5\n---"),
        *("### 关于退款时限的说明", "标准退款时限：七天", "- **退款时限：**七天"),
    ],
    "rst": ["@\n~~~~~~~~~~"],
}
MENTIONS = {
    "py": [
        *("from limits import @", "from limits import (\n  a,\n  @,\n)", "# @ = 5", "a = @"),
        *("if @ == 5: pass", "if a >= @:\n  pass", "f(@=5)", "f(\n  a,\n  @=5,\n)", "f(@, a=1)"),
        *('"""\n@ = 5\n"""', 'print("@ = 5")', "@_SEEN = 5", "OLD_@ = 5", "a[@] = 1"),
        *("a = {@: 1}", 'if a == "@":\n  pass', "def f(a=@, b=1): pass", "a: @ = 1", "a[@:]"),
        *('f"{@=} {@:3}"', "f = lambda @=1: 2", 'a = c["@"]', "assert @ != 1", "a, b = @, 2"),
    ],
    "ts": [
        *(
            "import { @ } from './a'",
            "import {\n  type @,\n} from './a'",
            "// @ = 5",
            "/*\n@: 5\n*/",
        ),
        *("const { @ } = require('./a')", "const @ = require('./a').@", "if (@ === 5) {}"),
        *("a = b ? @ : 1", "switch (a) { case @: break }", "switch (a) { case '@': break }"),
        *("f({ a: @ })", "a = `${@}`", "const { @: most } = limits", "f(@ => 1)", "a = @ <= 5"),
    ],
    "tsx": ["const a = <A @={5} />"],
    "go": ["if a > @ {\n}", "// @ = 5", "const (\n\tA = @\n)", "a := limits.@"],
    "json": ['{"a": "@", "b": ["@"], "c": "@: 5"}'],
    "yaml": ["a: @", "# @: 5", "- @", 'a: "see @: there"'],
    "toml": ['a = "@ = 5"', "# @ = 5", 'a = [\n  "@",\n]'],
    "sh": ['[ "$@" = 5 ]', "echo ${@:-5}", "run --@=5"],
    "md": [
        *("Stop after @ rounds.", "Note: @ is the limit.", "| a | b |\n|-|-|\n| c | @ |"),
        *("```py\n# @\n```", "See @: it is the limit.", "The agent gives up once @ is hit: sorry."),
        *(
            "[@](https://example.com)",
            "<!--\n# @\n-->",
            "详见退款时限：政策",
            "注意：退款时限见政策。",
        ),
    ],
}


def test_every_second_definition_is_found_at_its_line(project):
    files = named(DEFINITIONS)
    result = authority(project, FACTS, files)
    expected = {
        (name, number)
        for name, text in files.items()
        for number, line in enumerate(text.split("\n"), 1)
        if "ROUNDS" in line or "退款时限" in line
    }
    assert result.verdict == "fail"
    assert {(found.file, found.line) for found in result.findings} == expected


def test_mentions_are_not_definitions(project):
    files = named(MENTIONS)
    result = authority(project, FACTS, files | {"logo.png": b"\x89PNG\0"})
    assert [files[found.file] for found in result.findings] == []
    assert result.verdict == "pass"


def test_a_longer_fact_is_not_the_shorter_one(project):
    settings = FACTS.replace(" }", ', "海外退款时限" = "abroad.md" }')
    assert authority(project, settings, {"abroad.md": "# 海外退款时限"}).verdict == "pass"


@pytest.mark.parametrize(
    ("settings", "files", "verdict", "said"),
    [
        (FACTS, {"limits.py": "print(MAX_ROUNDS)"}, "fail", "not defined in its home"),
        (FACTS.replace("limits", "gone"), {}, "fail", "does not exist"),
        (FACTS.replace("**/*", "*.go"), {}, "error", "matches no file"),
        (FACTS, {"a.md": "# MAX_ROUNDS".encode("utf-16")}, "error", "UTF-8"),
        (FACTS.replace("**/*", "*.md"), {}, "pass", "2 facts"),
        ('table = "gone.md"', {}, "error", "not a file"),
        ('table = "a.md"', {"a.md": HEAD + "| | | | |"}, "error", "no table with rows"),
    ],
)
def test_homes_and_files_must_be_there(project, settings, files, verdict, said):
    result = authority(project, settings, files)
    assert result.verdict == verdict
    assert said in repr(result)


@pytest.mark.parametrize("settings", ['files = ["*"]', 'facts = { A = "limits.py" }'])
def test_a_check_of_nothing_is_refused(project, settings):
    with pytest.raises(Refused, match="needs"):
        authority(project, settings, {})


def test_holdout_is_never_quoted(project):
    result = authority(project, FACTS, {"cases/holdout/a.yaml": "MAX_ROUNDS: zebra"})
    assert result.verdict == "fail"
    assert "zebra" not in repr(result) and "MAX_ROUNDS" not in repr(result)


@pytest.mark.parametrize(
    "text",
    [
        HEAD + ROWS,
        f"# Who owns what\nOne home each.\n{HEAD.upper()}{ROWS}\nThe end.",
        "\ufeff| 事实 | 权威文件 | 唯一写入者 | 允许用途 |\r\n|:-|:-:|-:|-|\r\n" + ROWS,
        "| a | b | c | d |\n|-|-|-|-|\n" + ROWS,
        HEAD + "| | | | |\n" + ROWS.replace("\n", "\n\n|  |\n"),
        HEAD + ROWS.replace("tasks.json", "`tasks.json`").replace("policy.md", "[it](policy.md#a)"),
        HEAD + ROWS.replace("Task status", "**Task status**").replace(" § 2", "§退款"),
        "| Key | Meaning |\n|-|-|\n| a | |\n\n" + HEAD + ROWS + f"\n```\n{HEAD}| x | | | |\n```",
        "Writer|Fact|Use|File\n-|-|-|-\nA | b | c \\| d | tasks.json\na | e | f | ./tasks.json",
    ],
)
def test_a_table_as_people_type_it_reads_like_a_clean_one(project, text):
    result = table(project, text)
    assert result.verdict == "pass"
    assert result.summary.startswith("2 facts in docs/AUTHORITY.md, 0 faults; set `files`")


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("| Owner | tasks.json | | read |", "empty cell: writer"),
        ("| Owner | tasks.json | lead |", "empty cell: allowed use"),
        ("| Owner | limits.py | lead | read |", "does not exist"),
        ("| task STATUS | policy.md | legal | read |", "two homes"),
        ("| Owner | `tasks.json` § a | tester | read |", "two writers"),
        ("| Owner | tasks.json | lead, tester | read |", "two writers"),
    ],
)
def test_a_faulty_row_fails_at_its_line(project, row, said):
    result = table(project, HEAD + ROWS + row)
    (found,) = result.findings
    assert (result.verdict, found.file, found.line) == ("fail", "docs/AUTHORITY.md", 5)
    assert said in found.message


def test_with_files_the_facts_of_a_table_have_one_home_too(project):
    text = HEAD + ROWS + "| MAX_TRIES | tasks.json | lead | read |"
    result = table(project, text, 'files = ["**/*.md"]')
    places = [(found.file, found.line) for found in result.findings]
    assert places == [("policy.md", 1), *(("docs/AUTHORITY.md", line) for line in (4, 5))]


@pytest.mark.parametrize(
    ("row", "settings", "codes"),
    [
        ("MAX_ROUNDS | limits.py", "", []),
        ("MAX_TRIES | limits.py", "", ["not_defined"]),
        ("timeout | limits.py", 'files = ["*.py"]', ["not_defined"]),
        ("Number of rounds | limits.py", 'files = ["*.py"]', []),
        ("Refund period | policy.md", 'files = ["*.py"]', ["not_defined"]),
        ("Refund period | policy.md § 退款时限", 'files = ["*.py"]', []),
        ("Refund period | policy.md § Gone", 'files = ["*.py"]', ["not_defined"]),
    ],
)
def test_a_fact_of_a_table_must_be_defined_in_its_home(project, row, settings, codes):
    files = {"A.md": f"{HEAD}| {row} | lead | read |"}
    result = authority(project, f'table = "A.md"\n{settings}', files)
    assert [found.code for found in result.findings] == codes
