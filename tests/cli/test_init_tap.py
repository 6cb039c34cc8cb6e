"""`init` offers the tap to an agent that calls a model through a known SDK."""

import tomllib

import pytest

from evalkit.scaffold.detection import find_sdk
from evalkit.scaffold.settings import Connection
from tests.frameworks.table import AGENTS, FRAMEWORKS
from tests.support import ECHO


@pytest.mark.parametrize(
    ("file", "text", "sdk"),
    [
        ("a.py", "import os, openai as o\n", "openai"),
        ("a.py", "\ufefffrom anthropic import (\r\n    Anthropic,\r\n)\r\n", "anthropic"),
        ("src/shop/llm.py", "def f():\n    from google import genai\n", "google-genai"),
        ("a.py", "from pydantic_ai.agent import *\n", "pydantic-ai"),
        ("a.ts", "import {\n  OpenAI,\n} from 'openai/index';\n", "openai"),
        ("a.cjs", 'const { Anthropic } = require("@anthropic-ai/sdk");', "@anthropic-ai/sdk"),
        ("requirements.txt", "# ours\nflask\nLangChain_OpenAI>=1 # pinned\n", "langchain-openai"),
        ("pyproject.toml", "project.dependencies = ['pydantic-ai-slim[a]']", "pydantic-ai-slim"),
        ("pyproject.toml", "[tool.poetry.dependencies]\nopenai-agents = '*'", "openai-agents"),
        ("Pipfile", "[packages]\nanthropic = '*'", "anthropic"),
        ("package.json", '{"dependencies": {"ai": "^6"}}', "ai"),
        ("a.py", "# import openai\nimport openai_like\nfrom .agents import x\n", None),
        ("a.py", "from google import protobuf\nfrom shop import openai\n", None),
        ("a.js", 'import x from "./ai"; import y from "aim"; const maker = "openai";', None),
        ("requirements.txt", "# openai\nopenai-whisper\n", None),
        ("package.json", '{"name": "ai", "keywords": ["openai"]}', None),
        ("package.json", "[", None),
        ("pyproject.toml", "project = 3", None),
        ("tests/judge.py", "import openai\n", None),
        ("node_modules/x/index.js", 'require("openai")', None),
    ],
)
def test_an_sdk_is_found_where_it_is_used_and_nowhere_else(project, file, text, sdk):
    project.write(file, text.encode())
    assert find_sdk(project.root) == (sdk and (sdk, file))


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_each_framework_is_recognised(project, name):
    project.write(FRAMEWORKS[name].file, (AGENTS / FRAMEWORKS[name].file).read_bytes())
    assert find_sdk(project.root).file == FRAMEWORKS[name].file


def test_a_function_gets_no_tap_for_its_own_agents_package_or_its_web_page(project):
    project.write("main.py", "from agents import desk\n")
    project.write("agents/desk.py", ECHO)
    project.write("web/package.json", '{"dependencies": {"ai": "^6"}}')
    settings = tomllib.loads(Connection(project.root).to_function("main:reply"))
    assert "baseline" not in settings and "tap" not in settings["adapters"]["local"]


def test_a_url_cannot_be_tapped_so_it_gets_advice(project):
    project.write("server.py", "import openai\n")
    connection = Connection(project.root)
    assert "tap" not in tomllib.loads(connection.to_url("http://127.0.0.1:1"))["adapters"]["web"]
    assert "server.py uses openai" in connection.notes[0] and "`start`" in connection.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("words", [("--python", "agent:reply"), ("--command", "python3 agent.py")])
def test_the_tap_is_written_with_the_rule_for_a_noisy_agent(project, words):
    project.write("agent.py", "import anthropic\n" + ECHO)
    made = project.cli("init", *words)
    assert made.code == 0 and "agent.py uses anthropic, so `tap` is set" in made.out, made
    settings = tomllib.loads((project.root / "evalkit.toml").read_text())
    assert settings["adapters"]["local"]["tap"] == {"stubs": True}
    assert settings["baseline"] == {"rule": "confirmed"}
