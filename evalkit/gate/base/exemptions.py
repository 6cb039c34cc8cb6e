"""Compares what is let off: debts, known failures, documents, example marks and pragmas."""

from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches

from evalkit.adapters.tap.tape_files import read_tape
from evalkit.evidence.checking import check_documents
from evalkit.evidence.documents import configured_documents
from evalkit.evidence.tree import Tree
from evalkit.gate.base.loosening import Loosening, Side, Sides
from evalkit.gate.base.settings import at_setting
from evalkit.model import taping
from evalkit.model.wording import clip, count, listed
from evalkit.repo_checks import ratchet
from evalkit.store import baseline
from evalkit.syntax.code.languages import MARKDOWN_SUFFIXES

_PRAGMA = b"no mutate"
_ALIKE = 0.7


def adopted_debts(sides: Sides) -> Iterator[Loosening]:
    """A debt may move to another file with the text that holds it."""
    old, new = (ratchet.Ratchet(side.project).debts for side in (sides.old, sides.new))
    for kind, owed in new.items():
        before = Counter(content for _, content in old.get(kind, Counter()).elements())
        if added := Counter(content for _, content in owed.elements()) - before:
            files = sorted({file for file, content in owed if content in added})
            says = f"{count(added.total(), f'new {kind} debt')} adopted, in {listed(files, 5)}"
            yield Loosening(f"debts:{kind}", says, added, _report(sides.new, ratchet.FILE))


def known_failures(sides: Sides, successors: dict[str, list[str]]) -> Iterator[Loosening]:
    """Cases that the base's baseline held to passing, and today's does not."""
    old, new = (baseline.load_baseline(side.project) for side in (sides.old, sides.new))
    if old is None:
        return
    today = {case.id: case for case in sides.new.suite.cases if not case.skip}
    file, sealed = _report(sides.new, baseline.FILE), []
    for case in sides.old.suite.cases:
        heirs = [today[name] for name in successors.get(case.id, ()) if name in today]
        heirs = [heir for heir in heirs if heir.split == case.split]
        if not heirs or old.verdict_on(case) != "pass":
            continue
        verdicts = [new and new.verdict_on(heir) for heir in heirs]
        # A case that was only renamed is reported by the baseline check, until it is taken again.
        is_renamed = all(heir.id != case.id for heir in heirs) and not any(verdicts)
        if "pass" in verdicts or (is_renamed and new and new.verdict_on(case) == "pass"):
            continue
        if case.split == "holdout":
            sealed.append(case)
            continue
        now = "is now a known failure" if any(verdicts) else "is no longer in it"
        says = f"case {case.id} passed in the baseline, and {now}"
        yield Loosening(f"baseline:{case.id}", says, case.content_digest(), file, None, (case,))
    if sealed:
        says = f"{count(len(sealed), 'holdout case')} passed in the baseline, and no longer must"
        facts = sorted(case.content_digest() for case in sealed)
        yield Loosening("baseline:holdout", says, facts, file, None, tuple(sealed), sealed=True)


def unchecked_documents(sides: Sides) -> Iterator[Loosening]:
    old, new = sides.old, sides.new
    changed = [name for name in sides.changed if name.lower().endswith(tuple(MARKDOWN_SUFFIXES))]
    patterns = old.config.evidence.docs
    if not changed and patterns == new.config.evidence.docs:
        return
    tree = Tree(new.project.root)
    after = set(map(new.project.name_of, configured_documents(new.project, tree)))
    before = old.matching(patterns) if patterns else {*tree.files, *changed}
    before = {name for name in before if name.lower().endswith(tuple(MARKDOWN_SUFFIXES))}
    before = {name for name in before if old.content(name) is not None}
    if left := sides.left_out(before, after):
        says = f"citations are no longer checked in {listed(left, 5)}"
        yield at_setting(sides, ["evidence", "docs"], "setting:evidence.docs", says, left)
    yield from _example_marks(sides, [n for n in changed if n in before], after & set(changed))


def pragmas(sides: Sides) -> Iterator[Loosening]:
    """One that moves with its line, or whose line is edited a little, is not new."""

    def lines(side: Side) -> Iterator[tuple[str, int, str]]:
        for name in (name for name in sides.changed if name in side.sources):
            for number, line in enumerate((side.content(name) or b"").splitlines(), 1):
                if _PRAGMA in line:
                    yield name, number, line.decode(errors="replace").strip()

    def parts(line: str) -> tuple[str, str]:
        code, _, scope = line.partition(_PRAGMA.decode())
        return code.rpartition("pragma")[0], scope.strip()

    before = [parts(line) for _, _, line in lines(sides.old)]
    added: dict[str, list[tuple[int, str]]] = {}
    for name, number, line in sorted(
        lines(sides.new), key=lambda each: parts(each[2]) not in before
    ):
        code, scope = parts(line)
        if close := get_close_matches(code, [c for c, s in before if s == scope], 1, _ALIKE):
            before.remove((close[0], scope))
        else:
            added.setdefault(name, []).append((number, line))
    for name, found in added.items():
        says = f"{count(len(found), 'more line')} exempt from mutation: {clip(found[0][1], 80)}"
        yield Loosening(f"pragma:{name}", says, [line for _, line in found], name, found[0][0])


def rewritten_tapes(sides: Sides) -> Iterator[Loosening]:
    """A changed agent asks something new. The same question with a new answer is a new model."""
    old, new = sides.old.project.root, sides.new.project.root
    tapes = [name for name in sides.changed if name.endswith(taping.SUFFIX)]
    changes = {}
    for name in tapes if sides.new.config.gate.tape == "replay" else ():
        before, after = (
            [(each.place, call) for each in read_tape(root / name) for call in each.calls]
            for root in (old, new)
        )
        asked = [(place, call.request) for place, call in before]
        if answers := [c for at, c in after if (at, c) not in before and (at, c.request) in asked]:
            changes[name] = answers
    if changes:
        says = f"the model's recorded answers to unchanged requests differ in {listed(changes, 5)}"
        yield Loosening("tapes", says, changes, next(iter(changes)))


def _example_marks(sides: Sides, old: list[str], new: set[str]) -> Iterator[Loosening]:
    """A new mark, or any exemption of what was checked before. A new code block is neither."""
    before, after = (
        check_documents(side.project, Tree(root := side.project.root), [root / n for n in names])
        for side, names in ((sides.old, old), (sides.new, sorted(new)))
    )
    exempt = Counter((c.path, c.anchor) for c in before.citations if c.status == "exempt")
    checked = Counter((c.path, c.anchor) for c in before.citations if c.status != "exempt")
    checked -= Counter((c.path, c.anchor) for c in after.citations if c.status != "exempt")
    added: dict[str, list[tuple[int, str]]] = {}
    for each in (citation for citation in after.citations if citation.status == "exempt"):
        key = each.path, each.anchor
        exempt[key] -= 1
        if exempt[key] < 0 and (each.code == "example" or checked[key]):
            added.setdefault(each.doc, []).append((each.line, " · ".join(filter(None, key))))
    for doc, found in added.items():
        cited = [text for _, text in found]
        says = f"{count(len(found), 'citation')} marked as an example, and not checked: "
        yield Loosening(f"example:{doc}", says + listed(cited, 3), cited, doc, found[0][0])


def _report(side: Side, name: str) -> str:
    return side.project.name_of(side.project.reports / name)
