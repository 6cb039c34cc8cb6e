"""`gate --verify` vouches only for a whole, green gate on exactly this content."""

import json
import signal

import pytest

from tests.gate.shop import ADAPTER, append, command_check, documents, edit, gate, verify
from tests.support import wait_until


@pytest.mark.slow
@pytest.mark.parametrize("in_git", [True, False], ids=["git", "no git"])
def test_any_change_of_content_voids_yesterdays_green(shop, in_git):
    if in_git:
        shop.commit()
    assert verify(shop).code == 0
    names = ["agent.py", "evalkit.toml", "cases/holdout/cases.yaml", "reports/baseline.json"]
    for path in (shop.root / name for name in names):
        original = path.read_bytes()
        path.write_bytes(original + b"\n")
        assert "content changed" in verify(shop).out, path
        path.write_bytes(original)
    for name in ("new file.txt", "reports/ratchets.json"):
        added = shop.write(name, "")
        assert verify(shop).code == 1, name
        added.unlink()
    notes = shop.root / "NOTES.md"
    moved = notes.rename(shop.root / "OTHER.md")
    assert verify(shop).code == 1
    moved.rename(notes)
    shop.write("reports/report.html", "")
    shop.write("__pycache__/a.pyc", "")
    result = shop.cli("gate", "--verify", "--json")
    assert (result.code, result.json["ok"]) == (0, True)


@pytest.mark.slow
def test_what_git_ignores_does_not_count_unless_it_decides_a_verdict(shop):
    shop.write(".gitignore", "*.log\nreports/\nprompt.txt\ncases/holdout/\n")
    shop.commit()
    assert gate(shop).code == 0
    shop.write("debug.log", "noise")
    shop.commit()
    assert verify(shop).code == 0
    for name in ("prompt.txt", "cases/holdout/cases.yaml", "reports/baseline.json"):
        original = (shop.root / name).read_bytes()
        append(shop, name, "\n")
        assert verify(shop).code == 1, name
        shop.write(name, original)


def test_verify_runs_nothing_and_writes_nothing(shop, tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    before = files()
    assert (
        shop.cli("gate", "--verify", env={"CALLS": str(tmp_path / "calls"), "REAL": ""}).code == 0
    )
    assert files() == before


def test_a_partial_gate_voids_the_receipt_and_does_not_say_deliver(shop):
    result = shop.cli("gate", "--only", "evidence")
    assert result.code == 0
    assert "delivered" not in result.out
    assert "only some" in verify(shop).out


@pytest.mark.slow
def test_a_gate_with_another_adapter_says_so(shop):
    edit(
        shop,
        "evalkit.toml",
        ADAPTER,
        f'adapter = "local"\n{ADAPTER}{ADAPTER.replace("local", "fake")}',
    )
    assert "with --adapter fake" in shop.cli("gate", "--adapter", "fake").out
    assert "with --adapter fake" in verify(shop).out


@pytest.mark.slow
def test_a_missing_damaged_or_recoloured_receipt_does_not_verify(project):
    documents(project, command_check("tests", "exit(1)"))
    assert verify(project).code == 1
    assert gate(project).code == 1
    red = json.loads((project.root / "reports/gate.json").read_text())
    green = red | {"ok": True, "colour": "green", "reasons": []}
    for forged in (green, green | {"checks": red["checks"][:-1]}, {"format": 1, "ok": True}, []):
        project.write("reports/gate.json", json.dumps(forged))
        assert verify(project).code == 1, forged


@pytest.mark.parametrize(
    "codes",
    [
        ["open('agent.py', 'a').write('#')"],
        ["open('new.txt', 'w')"],
        ["import os; os.remove('prompt.txt')"],
        ["open('prompt.txt', 'w').write('after')", "open('prompt.txt', 'w').write('first')"],
    ],
    ids=["edited", "added", "removed", "edited and put back"],
)
def test_an_edit_while_the_gate_runs_makes_it_inconclusive(project, codes):
    checks = "".join(command_check(f"step{n}", code) for n, code in enumerate(codes))
    documents(project, f'sources = ["prompt.txt"]\n{checks}').write("prompt.txt", "first")
    result = gate(project)
    assert result.code == 3, result
    assert "content changed while the gate ran" in result.json["reasons"][0]
    assert verify(project).code == 1


def test_rewriting_a_file_as_it_was_is_no_change(project):
    documents(project, command_check("format", "open('a.txt', 'w').write('same')"))
    project.write("a.txt", "same")
    assert gate(project).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_gate_that_is_stopped_leaves_no_green_behind(project, tmp_path, stop):
    code = "import os, time\nif mark := os.environ.get('MARK'): open(mark, 'w'); time.sleep(20)"
    documents(project, command_check("slow", code))
    assert gate(project).code == 0
    with project.start("gate", env={"MARK": str(tmp_path / "mark")}) as process:
        wait_until((tmp_path / "mark").exists)
        process.send_signal(stop)
        assert process.wait(30) == (130 if stop == signal.SIGINT else -stop)
    result = verify(project)
    assert result.code == 1
    assert "did not finish" in result.out
