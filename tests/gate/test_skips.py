"""The only way round a check is on the record, and the messages lead there."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.gate.shop import (
    ADAPTER,
    BUILT_IN,
    FILES,
    append,
    command_check,
    documents,
    edit,
    gate,
    skipping,
    verify,
    write_all,
)

CLIENT = """\
import os
import urllib.request


def reply(text):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(os.environ["AGENT_URL"], text.encode(), 30).read().decode()


def answer(): ...
"""


class Hosted(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"It takes 30 days." if b"refund" in text else b"It is on its way.")

    def log_message(self, *args):
        pass


@pytest.fixture
def hosted():
    with HTTPServer(("127.0.0.1", 0), Hosted) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield {"AGENT_URL": f"http://127.0.0.1:{server.server_port}/"}
        server.shutdown()


def offered(result):
    """The settings that the screen offers to paste."""
    return re.search(r"^  \[.*gate\.skip\]\n(  .*\n)+", result.out, re.MULTILINE)[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "start"), [("evalkit.toml", ""), ("pyproject.toml", "[tool.evalkit]\n")]
)
def test_a_project_of_documents_gets_through_by_following_the_screen(project, file, start):
    write_all(project, {file: start, "agent.py": FILES["agent.py"], "NOTES.md": FILES["NOTES.md"]})
    first = project.cli("gate")
    assert first.code == 3
    append(project, file, offered(first))
    assert gate(project).messages.count("needs a reason") == 7
    edit(project, file, "<reason>", "there is no agent")
    last = project.cli("gate")
    assert last.code == 0
    assert last.out.count("there is no agent") == 7
    assert "1 check passed, 7 skipped" in last.out
    assert "cases was skipped: there is no agent" in verify(project).out
    assert project.cli("lint").code == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        ADAPTER,
        f'sources = ["prompt.txt"]\n{ADAPTER}',
        f'sources = ["prompt.txt"]\n{ADAPTER}real_effects = true\n',
    ],
    ids=["no sources", "a copy of the prompt", "real effects"],
)
def test_a_hosted_agent_gets_through_by_following_the_screen(project, hosted, settings):
    files = {name: text for name, text in FILES.items() if not name.startswith("probes")}
    settings += f'sandbox = {{hosts = ["{hosted["AGENT_URL"].split("/")[2]}"]}}\n'
    write_all(project, files | {"evalkit.toml": settings, "agent.py": CLIENT})
    first = project.cli("gate", env=hosted)
    assert 'set proof = "tampered" under [gate]' in first.out
    assert "`evalkit baseline`" in first.out
    assert project.cli("baseline").code == 0
    skips = offered(first).replace('baseline = "<reason>"', "").replace("<reason>", "hosted")
    append(project, "evalkit.toml", f'[gate]\nproof = "tampered"\n{skips}')
    last = gate(project, env=hosted)
    assert (last.code, last.states) == (0, dict.fromkeys(BUILT_IN, "pass") | {"mutation": "skip"})


@pytest.mark.slow
def test_a_skipped_check_is_not_run_and_the_receipt_holds_its_reason(project):
    documents(project, command_check("tests", "open('ran', 'w')"))
    append(project, "evalkit.toml", 'tests = "they need a GPU"\n')
    assert gate(project).code == 0
    assert not (project.root / "ran").exists()
    stored = json.loads((project.root / "reports/gate.json").read_text())
    assert (stored["format"], stored["ok"]) == (1, True)
    assert stored["checks"][-1]["summary"] == "they need a GPU"
    assert gate(project, "--only", "tests").code == 3


@pytest.mark.parametrize("command", ["gate", "lint"])
def test_every_bad_setting_is_refused_at_once_with_its_line(shop, command):
    bad = '[gate.skip]\nmutaton = "x"\nleak = " "\n[[gate.check]]\nname = "cases"\ntype = "sinc"\n'
    shop.write("evalkit.toml", bad + ADAPTER)
    result = shop.cli(command, "--json")
    assert result.code == 2
    assert sorted(problem["line"] for problem in result.json["problems"]) == [2, 3, 5, 6]
    assert "mutation" in result.messages


@pytest.mark.slow
def test_bad_usage_and_values_are_refused(project):
    documents(project)
    assert "evidence" in gate(project, "--only", "evidnce").messages
    assert gate(project, "--verify", "--only", "evidence").code == 2
    for settings in (
        "[gate.skip]\nleak = true",
        '[gate]\nproof = "unproven"',
        f'reports = "."\n{skipping("leak")}',
    ):
        project.write("evalkit.toml", settings)
        assert gate(project).code == 2, settings
