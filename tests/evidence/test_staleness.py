"""A broken citation is stale if it held at the commit that wrote it, and else invented."""

import json

import pytest

from evalkit.system import git
from tests.evidence.samples import report_on
from tests.support import Project

DOC = "docs/notes.md"
SETTLE = "def settle_invoice(invoice):\n    total = sum(invoice.lines)\n    return total\n\n\n"
REFUND = "def refund_invoice(invoice):\n    invoice.refunded = True\n\n\n"
VOID = "def void_invoice(invoice):\n    raise NotImplementedError('voiding')\n\n\n"
KEEP = "def keep_invoice():\n    pass\n"
STALE = "`src/pay.py · def void_invoice`"
INVENTED = "`src/pay.py · def never_there`"


def pasts(project, doc=DOC):
    return [(c.past, c.was) for c in report_on(project, doc).citations]


def gone_stale(project, text=f"- {STALE}\n- {INVENTED}\n", repository=None):
    """Gives the commit that wrote the document."""
    repository = repository or project
    project.write("src/pay.py", VOID + KEEP)
    project.write(DOC, text.encode())
    wrote = repository.commit()
    project.write("src/pay.py", KEEP)
    repository.commit()
    return wrote


def shallow_clone(project, depth):
    clone = project.root.parent / f"depth-{depth}"
    project.git("clone", "-q", f"--depth={depth}", project.root.as_uri(), str(clone))
    return Project(clone)


def test_the_message_says_what_became_of_the_anchor(project):
    project.write("src/pay.py", SETTLE + REFUND + VOID + KEEP)
    project.write("src/old.py", "def archive_ledger():\n    return 'archived'\n")
    project.write("src/namesake.py", VOID)
    project.write("src/tmp.py", "def scratch_work():\n    return 0\n")
    news = {
        "src/pay.py · def settle_invoice": "`settle_invoice` was renamed to `settle` in src/pay.py",
        "src/pay.py::refund_invoice": "`refund_invoice` has moved to src/refunds.py",
        "pay.py · def void_invoice": "`def void_invoice` was removed from src/pay.py",
        "src/pay.py:14": "`def keep_invoice` has moved, and is at src/pay.py:6",
        "old.py · def archive_ledger": "`def archive_ledger` has moved, and is at lib/new.py:1",
        "src/tmp.py:1": "src/tmp.py was removed",
    }
    project.write(DOC, "".join(f"- `{cited}`\n" for cited in news))
    wrote = project.commit()
    project.write("src/pay.py", SETTLE.replace("settle_invoice", "settle") + KEEP)
    project.write("src/refunds.py", REFUND)
    (project.root / "src/tmp.py").unlink()
    project.git("mv", "src/old.py", "src/middle.py")
    project.commit()
    (project.root / "lib").mkdir()
    project.git("mv", "src/middle.py", "lib/new.py")
    found = report_on(project, DOC).citations
    assert {(c.status, c.past, c.was) for c in found} == {("broken", "stale", wrote)}
    assert [c.message.partition(f"held at {wrote[:7]}, but ")[2] for c in found] == [*news.values()]
    assert [c.fate for c in found] == ["renamed", "moved", "removed", "moved", "moved", "removed"]


def test_what_was_gone_before_it_was_cited_is_invented(project):
    wrote = gone_stale(project)
    project.write(DOC, f"- {STALE}\n- {INVENTED}\n\nA later remark on {STALE}.\n")
    expected = [("stale", wrote), ("invented", ""), ("invented", "")]
    assert pasts(project) == expected, "before it is committed"
    project.commit()
    assert pasts(project) == expected
    project.write("docs/new.md", f"Untracked, about {STALE}\n")
    assert pasts(project, "docs/new.md") == [("invented", "")]


@pytest.mark.parametrize("below", ["", "services/shop"])
def test_a_document_may_be_renamed_rewrapped_and_saved_on_windows(project, below):
    shop = Project(project.root / below)
    filler = "".join(f"Remark {n} stays as it is.\n" for n in range(20))
    wrote = gone_stale(shop, f"See {STALE} and {INVENTED}.\n\n{filler}", project)
    project.git("config", "blame.ignoreRevsFile", "no-such-file")
    new = 'docs/笔记 "a".md'
    shop.git("mv", DOC, new)
    project.commit()
    text = f"\ufeffDo see\n{STALE}, and also\n{INVENTED}.\n\n{filler}"
    shop.write(new, text.replace("\n", "\r\n").encode())
    assert pasts(shop, new) == [("stale", wrote), ("invented", "")], "before it is committed"
    project.commit()
    assert pasts(shop, new) == [("stale", wrote), ("invented", "")]


def test_a_link_that_broke_when_its_document_moved_is_stale(project):
    project.write("src/pay.py", KEEP)
    project.write(DOC, "[pay.py · def keep_invoice](../src/pay.py)\n")
    wrote = project.commit()
    (project.root / "docs/old").mkdir()
    project.git("mv", DOC, "docs/old/notes.md")
    project.commit()
    assert pasts(project, "docs/old/notes.md") == [("stale", wrote)]


def test_a_path_that_was_edited_to_a_wrong_one_is_invented(project):
    gone_stale(project, f"{STALE}\n")
    project.write(DOC, STALE.replace("src/", "made/up/"))
    project.commit()
    assert pasts(project) == [("invented", "")]


def test_the_boundary_of_a_shallow_clone_decides_nothing(project):
    gone_stale(project)
    # At the boundary the stale one is gone, and the invented one is there by chance.
    project.write("src/pay.py", KEEP + "def never_there():\n    pass\n" + REFUND)
    project.commit()
    project.write(DOC, f"- {STALE}\n- {INVENTED}\n- `src/pay.py · def refund_invoice`\n")
    within = project.commit()
    project.write("src/pay.py", KEEP)
    project.commit()
    clone = shallow_clone(project, 3)
    assert pasts(clone) == [("unknown", ""), ("unknown", ""), ("stale", within)]
    assert "git fetch --unshallow" in report_on(clone, DOC).citations[0].message


def test_outside_git_the_past_is_unknown(project):
    project.write("src/pay.py", KEEP)
    project.write(DOC, STALE)
    assert pasts(project) == [("unknown", "")]


def test_history_is_asked_only_about_what_is_broken(project, monkeypatch):
    gone_stale(project)
    project.write("docs/sound.md", "`src/pay.py · def keep_invoice` and `src/pay.py:1`\n")
    project.commit()
    asked, run = [], git.run
    monkeypatch.setattr(git, "run", lambda at, *words: asked.append(words[0]) or run(at, *words))
    report_on(project, "docs/sound.md")
    assert set(asked) <= {"ls-files"}
    report_on(project, "docs/sound.md", DOC)
    assert asked.count("blame") == 1


@pytest.mark.slow
def test_the_ratchet_adopts_the_stale_and_never_the_invented(project):
    project.write("evalkit.toml", "")
    wrote = gone_stale(project)
    settled = project.cli("ratchet", "--adopt", "--json").json
    assert (settled["debts"], settled["unadoptable"]) == ({"evidence": 1}, {"evidence": 1})
    file = project.root / "reports/ratchets.json"
    stored = json.loads(file.read_text())
    forged = {**stored["debts"][0], "content": f"stale: {INVENTED[1:-1]}"}
    file.write_text(json.dumps({**stored, "debts": [*stored["debts"], forged]}))
    found = project.cli("evidence", "--json").json["citations"]
    assert [(c["was"], c["adopted"]) for c in found] == [(wrote, True), ("", False)]
    file.write_text(json.dumps(stored))
    project.write(DOC, f"- {STALE}\n")
    project.commit()
    clone = shallow_clone(project, 1)
    assert clone.cli("ratchet", "--json").json["paid"] == 0
    assert [each.cli("gate", "--only", "evidence").code for each in (project, clone)] == [0, 0]


@pytest.mark.slow
def test_a_released_ratchet_holds_its_weak_debts_until_they_break(project):
    gone_stale(project, "`src/pay.py:1` `src/pay.py:5-6` `src/pay.py · def`\n")
    contents = ["src/pay.py · L1-1", "src/pay.py · L5-6", "src/pay.py · def"]
    debts = [{"check": "evidence", "file": DOC, "content": each, "count": 1} for each in contents]
    project.write("reports/ratchets.json", json.dumps({"debts": debts, "format": 1}))
    found = project.cli("evidence", "--json").json["citations"]
    expected = [("weak", True), ("broken", False), ("weak", True)]
    assert [(c["status"], c["adopted"]) for c in found] == expected


def test_a_bare_path_is_broken_only_if_its_file_has_gone_since_it_was_written(project):
    project.write("src/early.py", KEEP)
    project.commit()
    project.git("rm", "-q", "src/early.py")
    for name in ("src/gone.py", "src/kept.py", "src/local.py"):
        project.write(name, name)
    quiet = "`src/early.py`, `src/never.py`, `kept.py`, `src/local.py`\n\nWe removed `src/gone.py`."
    project.write(DOC, f"See `src/gone.py`.\n\n{quiet}\n\n## Deleted\n\n- `src/gone.py`\n")
    project.write("CHANGELOG.md", "Added `src/gone.py`.\n")
    wrote = project.commit()
    project.git("rm", "-q", "src/gone.py", "src/local.py")
    project.write(".gitignore", "local.py\n")
    project.commit()
    project.write(DOC, (project.root / DOC).read_text().replace("See", "Read"))
    [found] = report_on(project, DOC, "CHANGELOG.md").citations
    assert (found.line, found.status, found.past, found.was) == (1, "broken", "stale", wrote)
