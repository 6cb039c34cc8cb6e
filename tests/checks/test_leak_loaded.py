"""Special cases in files that the agent loads and `sources` omits."""

import pytest

from tests.checks.test_leak import OTHER, checked

PYTHON = 'type = "python"\ntarget = "shop.agent:reply"'
NODE = 'type = "command"\nrun = ["node", "shop/agent.mjs"]'
SPECIAL = f'X = {{"{OTHER}": 1}}\n'


def found(project, code, files, adapter=PYTHON):
    entry = "shop/agent.py" if adapter == PYTHON else "shop/agent.mjs"
    project.write("evalkit.toml", f'sources = ["{entry}"]\n[adapters.a]\n{adapter}')
    project.write("cases/dev/a.yaml", f"- {{id: a, input: '{OTHER}', require_text: fine}}")
    for name, text in {entry: code, **files}.items():
        project.write(name, text)
    result = checked(project.root)
    assert result.verdict == ("fail" if result.findings else "pass")
    return [each.file for each in result.findings]


@pytest.mark.parametrize(
    ("code", "file"),
    [
        ("import quick", "quick.py"),
        ("def reply(t):\n    from . import quick", "shop/quick.py"),
        ("from lib.deep.quick import X", "lib/deep/quick.py"),
        ("from lib.deep import other", "lib/__init__.py"),
        ("from tests.quick import X", "tests/quick.py"),
        ("type X = 1 ?\nfrom lib import (\n  quick,\n)", "lib/quick.py"),
        ("importlib.import_module('quick')", "quick.py"),
        ("import_module(f'plugins.{name}')", "plugins/quick.py"),
        ("sys.path.insert(0, str(HERE / 'vendor'))\nimport quick", "vendor/quick.py"),
        ("open('answers.json')", "answers.json"),
        ("D = Path(__file__).parent / 'data'\n(D / 'a.csv').read_text()", "shop/data/a.csv"),
        ("open(os.path.join(ROOT, 'data', 'a.yaml'), 'r')", "data/a.yaml"),
        ("Path(__file__).with_name('a.txt')", "shop/a.txt"),
        ("(HERE / 'rules').glob('*.json')", "shop/rules/a.json"),
        ("os.listdir('rules')", "rules/a"),
        ("open(f'locales/{language}.json')", "locales/en.json"),
        ("def load(n): return open(D / f'{n}.json')\nload('quick')", "data/quick.json"),
    ],
)
def test_a_file_that_python_loads_is_searched(project, code, file):
    assert found(project, code, {file: SPECIAL}) == [file]


@pytest.mark.parametrize(
    ("code", "file"),
    [
        ("import { X } from './quick.mjs';", "shop/quick.mjs"),
        ("const q = require('../lib');", "lib/index.js"),
        ("export * from './quick.js';", "shop/quick.ts"),
        ("const q = await import('./a.json', { with: { type: 'json' } });", "shop/a.json"),
        ("readFileSync(new URL('../data/a.json', import.meta.url));", "data/a.json"),
        ("readFileSync(join(here, 'data', 'a.json'));", "shop/data/a.json"),
    ],
)
def test_a_file_that_node_loads_is_searched(project, code, file):
    assert found(project, code, {file: SPECIAL}, NODE) == [file]


def test_imports_and_settings_are_followed_to_any_depth(project):
    files = {"a.py": "import b", "b.py": "import a\nopen('c.yaml')", "c.yaml": "system: p/d.md"}
    assert found(project, "import a", files | {"p/d.md": OTHER}) == ["p/d.md"]


@pytest.mark.parametrize(
    ("code", "file", "text"),
    [
        ("", "shop/unused.py", SPECIAL),
        ("# import quick\n'''quick.py'''", "quick.py", SPECIAL),
        ("import quick", "quick.py", f'"""Try: {OTHER}"""\n# {OTHER}\n'),
        ("import quick", "quick.py", f"if __name__ == '__main__':\n    {SPECIAL}"),
        ("if __name__ == '__main__':\n    open('demo.json')", "demo.json", SPECIAL),
        ("open('cases/dev/a.yaml'); open('tapes/a.json')", "tapes/a.json", SPECIAL),
        ("HELP = 'README.md'", "README.md", OTHER),
        ("HELP = 'docs/use.md'", "docs/use.md", OTHER),
        ("open('data.json')", "tests/data.json", SPECIAL),
        ("LOG = HERE / 'chat.log'\nLOG.open('a')", "shop/chat.log", OTHER),
        ("open('seen.txt', mode='w')", "seen.txt", OTHER),
        ("open(f'{name}.json')", "shop/benchmark.json", SPECIAL),
        ("import openai", "tools/openai.py", SPECIAL),
    ],
)
def test_what_only_quotes_an_input_is_not(project, code, file, text):
    assert found(project, code, {file: text}) == []


def test_nor_is_the_log_of_a_node_agent(project):
    code = "const log = join(here, 'chat.log');\nappendFileSync(log, text);\n// import './a.js'"
    assert found(project, code, {"shop/chat.log": OTHER, "shop/a.js": SPECIAL}, NODE) == []
