"""Work that is done in batch processes on this machine."""

import os

import pytest

from evalkit.core.errors import Refused
from evalkit.core.limits import MAX_REPLY_BYTES
from evalkit.runner.batches import in_processes
from tests.support import REPO


@pytest.fixture(autouse=True)
def importable_work(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPO))


def work(items, budget):
    for at, item in items:
        print("what the work prints is no message")
        if item == "refuse":
            raise Refused.at("a.py", 3, "changed")
        if item == "die":
            os._exit(7)
        yield at, "x" * item


def test_each_item_is_done_once_even_if_its_result_outgrows_a_reply():
    sizes = [1, 2, 3, MAX_REPLY_BYTES + 2**16]
    assert sorted(map(len, in_processes(work, sizes, 2))) == sizes


def test_a_refusal_keeps_its_place():
    with pytest.raises(Refused) as refused:
        list(in_processes(work, [1, "refuse"], 1))
    assert [(p.file, p.line) for p in refused.value.problems] == [("a.py", 3)]


def test_a_dead_process_is_explained():
    with pytest.raises(OSError, match=r"(?s)status 7.*what the work prints"):
        list(in_processes(work, ["die"], 1))
