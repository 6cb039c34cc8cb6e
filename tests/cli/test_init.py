import os
import shlex
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from evalkit.commands.init import write_starter
from evalkit.core.errors import Refused
from evalkit.gate.registry import BUILT_IN
from evalkit.scaffold.files import created
from evalkit.scaffold.settings import Credentials
from tests.support import ECHO, needs

SECRET = "hunter2hunter2"
UNCITED = {"evidence": {"required": False}}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def settings(project):
    return tomllib.loads((project.root / "evalkit.toml").read_text())


@pytest.mark.slow
@needs("git")
def test_the_starter_is_green_before_and_after_its_first_commit(project):
    project.git("init", "-q")
    made = project.cli("init", "--json")
    assert (made.code, made.json["gate"]) == (0, "green"), made
    for name in made.json["files"]:
        assert "format: 1" in (project.root / name).read_text()[:20].replace('"', ""), name
    assert project.cli("gate", "--verify").code == 0
    project.commit()
    extra = {"reports/.gitignore", "reports/holdout-log.jsonl"}
    assert set(project.git("ls-files").split()) == {*made.json["files"], *extra}
    gate = project.cli("gate", "--json")
    verdicts = {check["name"]: check["verdict"] for check in gate.json["checks"]}
    assert (gate.code, verdicts) == (0, dict.fromkeys(BUILT_IN, "pass")), gate


@pytest.mark.slow
def test_with_no_git_a_red_gate_is_called_red(project):
    project.write("README.md", "See `agent.py · def invented`.\n")
    mine = project.write(".gitignore", "mine")
    made = project.cli("init", env={"PATH": ""})
    assert mine.read_text() == "mine"
    assert made.code == 1 and "GREEN" not in made.out, made
    assert "RED  the gate ran: 1 check failed: evidence\n" in made.out and "Next" in made.out


def test_everything_in_the_way_is_listed_and_nothing_is_touched(project, tmp_path):
    project.write("agent.py", "mine")
    project.write("probes", "a file")
    project.write("reports/gate.json", "mine")
    (tmp_path / "outside").mkdir()
    (project.root / "cases").symlink_to(tmp_path / "outside")
    (project.root / "evalkit.toml").symlink_to(tmp_path / "missing")
    before = contents(tmp_path)
    for words, more in (([], {"agent.py", "probes", "reports"}), (["--python", "a:b"], set())):
        refused = project.cli("init", "--json", *words)
        assert {p["file"] for p in refused.json["problems"]} == {"cases", "evalkit.toml", *more}
        assert refused.code == 2 and contents(tmp_path) == before


def test_settings_in_pyproject_are_respected(project):
    project.write("pyproject.toml", "[project]\nname = 'a'\n[tool.evalkit]\nk = 2\n")
    before = contents(project.root)
    refused = project.cli("init")
    assert refused.code == 2 and "pyproject.toml:3: evalkit is set up here" in refused.err
    assert contents(project.root) == before


def test_a_package_that_would_hide_the_starter_is_never_run(project):
    project.write("agent/__init__.py", ECHO)
    with pytest.raises(Refused, match="--python"):
        write_starter(project.root)


def test_an_interruption_or_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(*ignored):
        assert (tmp_path / "a/b/reports/baseline.json").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr("evalkit.commands.init.gate", interrupt)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    with pytest.raises(KeyboardInterrupt):
        write_starter(tmp_path / "a/b")
    too_long = {"first": "", f"folder/{'n' * 300}": ""}
    with pytest.raises(Refused, match="nothing was written"), created(tmp_path / "c", too_long):
        pass
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--python shop/agent.py:reply", "module:function"),
        ("--url localhost:8000", "http://HOST/PATH"),
        ("--url ''", "http://HOST/PATH"),
        ("--url http://127.0.0.1/\udcff", "not UTF-8"),
        ("--command ' '", "names no program"),
        ("--model m --base-url 127.0.0.1", "must start with http"),
        ("--provider openai", "--model"),
        ("--model m --url u", "not allowed with"),
    ],
)
def test_a_bad_description_writes_nothing(project, words, message):
    refused = project.cli("init", "new", *shlex.split(words))
    assert refused.code == 2 and message in refused.err, refused
    assert contents(project.root) == {}


@pytest.mark.slow
def test_a_function_under_src_is_found_and_no_green_is_claimed(project):
    project.write("src/shop/agent.py", ECHO)
    made = project.cli("init", "--target", "shop.agent:reply")
    assert made.code == 0 and "Nothing was run" in made.out and "GREEN" not in made.out
    assert settings(project)["sources"] == ["src/shop"]
    assert project.run().verdicts == {"answers": "pass"}
    project.write("src/shop/agent.py", "def reply(text):\n    return ''\n")
    assert project.run().verdicts == {"answers": "fail"}


def test_a_command_gets_its_words_as_they_were_typed(project):
    odd = "\"'\\ \n[gate.skip]\n@run $x 退款 😀 \x7f\x1b"
    project.write(
        "bot.py",
        "import json, sys\n"
        f"for _ in sys.stdin: print(json.dumps({{'text': 'a' * (sys.argv[1] == {odd!a})}}))\n",
    )
    words = [sys.executable, "-u", "bot.py", odd]
    assert project.cli("init", "--command", shlex.join(words)).code == 0
    adapters = {"local": {"type": "command", "run": words}}
    assert settings(project) == {"sources": ["bot.py"], "adapters": adapters, **UNCITED}
    assert project.run().verdicts == {"answers": "pass"}


@pytest.mark.slow
def test_a_url_is_called_only_by_run_and_its_key_comes_from_the_environment(project):
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"Hello")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        made = project.cli("init", "--url", f"http://127.0.0.1:{server.server_port}/?key={SECRET}")
        assert not paths and "AGENT_KEY" in made.out and SECRET not in made.text
        result = project.run(env={"AGENT_KEY": SECRET})
        server.shutdown()
    assert result.verdicts == {"answers": "pass"} and paths == [f"/?key={SECRET}"]
    assert SECRET not in str(contents(project.root))


def test_a_model_is_named_and_its_key_is_not(project):
    address = "http://127.0.0.1:8000"
    words = ["--model", 'claude"x', "--base-url", address]
    assert project.cli("init", *words, env={"ANTHROPIC_API_KEY": SECRET}).code == 0
    model = {"type": "anthropic", "model": 'claude"x', "base_url": address}
    noisy = {"baseline": {"rule": "confirmed"}}
    assert settings(project) == {"adapters": {"model": model}, **noisy, **UNCITED}
    assert SECRET not in str(contents(project.root))


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("http://me:SECRET@h/", "http://me:${AGENT_SECRET}@h/"),
        ("http://SECRET@h/", "http://${AGENT_SECRET}@h/"),
        (
            "http://h/?a=1&access_token=SECRET&b=2",
            "http://h/?a=1&access_token=${AGENT_ACCESS_TOKEN}&b=2",
        ),
        ("http://h/exported-value/", "http://h/${SHOP_TOKEN}/"),
        ("bot --api-key SECRET", "bot --api-key ${AGENT_API_KEY}"),
        ("bot --token=SECRET", "bot --token=${AGENT_TOKEN}"),
        ("env DB_PASSWORD=SECRET bot", "env DB_PASSWORD=${AGENT_DB_PASSWORD} bot"),
        ("bot 'Authorization: Bearer SECRET'", "bot 'Authorization: Bearer ${AGENT_SECRET}'"),
        ("bot 'X-Api-Key: SECRET'", "bot 'X-Api-Key: ${AGENT_X_API_KEY}'"),
        ("bot sk-proj-SECRET", "bot ${AGENT_SECRET}"),
        ("bot --token ${MINE} --max-tokens 100 --monkey a --no-auth bot.py /srv/place", None),
        ("http://h:80/a@b?monkey=1&key={{conversation}}", None),
    ],
)
def test_credentials_are_replaced_and_nothing_else_is(monkeypatch, typed, written):
    monkeypatch.setattr(os, "environ", {"SHOP_TOKEN": "exported-value", "PWD": "/srv/place"})
    words = shlex.split(typed.replace("SECRET", SECRET))
    assert Credentials().without_in_command(words) == shlex.split(written or typed)
