"""The base's tests are run on today's code."""

import sys
from types import SimpleNamespace

import pytest

from evalkit.gate.base.retest import _test_files
from tests.gate.shop import gate
from tests.support import Project

FILE = "tests/test_shop.py"
ZERO = "from shop import total\ndef test_zero():\n    assert total(0) == 0\n"
TESTS = f"{ZERO}def test_total():\n    assert total(5) == 10\n"
BUG = {"shop.py": "def total(x):\n    return x * 3\n"}
CHANGES = {
    "weakened": (BUG | {FILE: TESTS.replace("== 10", "> 0")}, "broken", "test_total"),
    "deselected": (BUG | {"pytest.ini": "[pytest]\naddopts = -k zero\n"}, "broken", "test_total"),
    "deleted with no bug": ({FILE: ZERO}, "unguarded", "test_total"),
    "renamed": (
        {"shop.py": "def cost(x):\n    return x * 2\n", FILE: TESTS.replace("total", "cost")},
        "unchecked",
        "cannot even load",
    ),
    "moved": ({FILE: "", "tests/test_sums.py": TESTS}, None, ""),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGES)
def test_a_gate_from_init_holds_the_tests_to_the_base(tmp_path, name):
    project, (files, code, says) = Project(tmp_path), CHANGES[name]
    project.write("shop.py", "def total(x):\n    return x * 2\n")
    project.write(FILE, TESTS)
    command = f"{sys.executable} -m pytest -q --disable-plugin-autoload"
    assert project.cli("init", "--tests", command).code == 0
    project.commit()
    for file, text in files.items():
        project.write(file, text)
    result = gate(project, "--base", "HEAD")
    found = result.checks["base"]["findings"]
    assert [each["code"] for each in found] == ([code] if code else []), result.text
    assert all(says in each["message"] for each in found)
    assert result.code == (1 if code else 0), result.text


@pytest.mark.slow
def test_product_code_that_is_named_like_a_checker_is_tried_as_it_is_today(tmp_path):
    project, tests = Project(tmp_path), TESTS.replace("shop", "verify")
    project.write("verify.py", "def total(x):\n    return x * 2\n")
    project.write(FILE, tests)
    command = f"{sys.executable} -m pytest -q --disable-plugin-autoload"
    assert project.cli("init", "--tests", command).code == 0
    project.commit()
    project.write("verify.py", BUG["shop.py"])
    project.write(FILE, tests.replace("== 10", "> 0"))
    result = gate(project, "--base", "HEAD")
    assert [each["code"] for each in result.checks["base"]["findings"]] == ["broken"], result.text


def test_names_tell_tests_from_bytecode_and_product_code():
    tests = ["shop_tests.py", "web/cart.cy.js"]
    others = ["tests/__pycache__/test_a.cpython-312.pyc", "test_a.pyc", "src/blood_tests.py"]
    old = SimpleNamespace(sources=["src/blood_tests.py"], content=lambda name: b"old")
    new = SimpleNamespace(content=lambda name: b"new")
    sides = SimpleNamespace(old=old, new=new, changed=tests + others)
    checkers = SimpleNamespace(files_named=lambda scripts: [])
    assert _test_files(sides, checkers, SimpleNamespace(run=["pytest"])) == tests
