"""Finds new exemptions: adopted debts, known failures, unchecked documents, pragmas and tapes."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from evalkit.checks import ratchet
from evalkit.core.wording import clip, count, listed
from evalkit.evidence.documents import configured_documents
from evalkit.evidence.report import check_documents
from evalkit.evidence.tree import FileTree
from evalkit.gate.base.settings import at_setting
from evalkit.gate.base.sides import Loosening, Side, Sides
from evalkit.store import baseline
from evalkit.syntax.code.lexing import MARKDOWN_SUFFIXES
from evalkit.tapes.files import TapedCall, TapedResponse, read_tape
from evalkit.tapes.matching import Matcher
from evalkit.tapes.modes import SUFFIX

_PRAGMA = b"no mutate"
_ALIKE = 0.7
_HOOK_OR_WORKFLOW = re.compile(
    r"(^|/)(\.(claude|codex|cursor|gemini)/(settings[^/]*|hooks\.json|hooks/.+)"
    r"|\.(github/(workflows|actions)|circleci|buildkite|ci|husky|githooks)/.+"
    r"|(\.pre-commit-config|\.gitlab-ci|\.?lefthook|[a-z]+-pipelines)\.ya?ml|Jenkinsfile)(?<!\.md)$"
)
_RUNS_THE_GATE = re.compile(r"evalkit\b.*\bgate\b")


def adopted_debts(sides: Sides) -> Iterator[Loosening]:
    """Finds newly adopted debts. One may move to another file with the text that holds it."""
    old, new = (ratchet.Ratchet(side.project).debts for side in (sides.old, sides.new))
    for kind, owed in new.items():
        before = Counter(content for _, content in old.get(kind, Counter()).elements())
        if added := Counter(content for _, content in owed.elements()) - before:
            files = sorted({file for file, content in owed if content in added})
            says = f"{count(added.total(), f'new {kind} debt')} adopted, in {listed(files, 5)}"
            yield Loosening(f"debts:{kind}", says, added, _report(sides.new, ratchet.FILE))


def known_failures(sides: Sides, successors: dict[str, list[str]]) -> Iterator[Loosening]:
    """Finds the cases that had to pass in the base's baseline, and need not in today's."""
    old, new = (baseline.load_baseline(side.project) for side in (sides.old, sides.new))
    if old is None:
        return
    today = {case.id: case for case in sides.new.suite.cases if not case.skip}
    file, sealed = _report(sides.new, baseline.FILE), []
    for case in sides.old.suite.cases:
        candidates = [today[name] for name in successors.get(case.id, ()) if name in today]
        candidates = [successor for successor in candidates if successor.split == case.split]
        if not candidates or old.verdict_on(case) != "pass":
            continue
        verdicts = [new and new.verdict_on(successor) for successor in candidates]
        # A case that was only renamed is reported by the baseline check, until it is taken again.
        is_renamed = all(successor.id != case.id for successor in candidates) and not any(verdicts)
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
    tree = FileTree(new.project.root)
    after = set(map(new.project.name_of, configured_documents(new.project, tree)))
    before = old.matching(patterns) if patterns else {*tree.files, *changed}
    before = {name for name in before if name.lower().endswith(tuple(MARKDOWN_SUFFIXES))}
    before = {name for name in before if old.content(name) is not None}
    if left := sides.left_out(before, after):
        says = f"citations are no longer checked in {listed(left, 5)}"
        yield at_setting(sides, ["evidence", "docs"], "setting:evidence.docs", says, left)
    yield from _example_marks(sides, [n for n in changed if n in before], after & set(changed))


def pragmas(sides: Sides) -> Iterator[Loosening]:
    """Finds new `no mutate` pragmas.

    One that moves, or whose line is edited a little, is not new.
    """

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
    """Finds tapes on which the same request has a new answer, as if from another model."""
    tapes = [name for name in sides.changed if name.endswith(SUFFIX)]
    changes = {}
    for name in tapes if sides.new.config.gate.tape == "replay" else ():
        before: dict[str, list[TapedResponse]] = defaultdict(list)
        for request, call in _taped_calls(sides.old, name, sides):
            before[request].append(call.response)
        if answers := [
            call
            for request, call in _taped_calls(sides.new, name, sides)
            if request in before and call.response not in before[request]
        ]:
            changes[name] = answers
    if changes:
        says = f"the model's recorded answers to unchanged requests differ in {listed(changes, 5)}"
        yield Loosening("tapes", says, changes, next(iter(changes)))


def changed_hooks(sides: Sides, changed: Collection[str]) -> Iterator[Loosening]:
    """Finds changes to the hooks and workflows that ran the gate. `changed` is from git's top."""
    names = sorted(filter(_HOOK_OR_WORKFLOW.search, changed))
    today = {name: _gate_setup(sides.new.top / name) for name in names}
    for name in names:
        before = _gate_setup(sides.old.top / name)
        place = Path(name).parent, Path(name).suffix
        beside = [today[n] for n in names if (Path(n).parent, Path(n).suffix) == place]
        is_renamed = "workflows" in place[0].parts and before in beside
        if _RUNS_THE_GATE.search(before) and before != today[name] and not is_renamed:
            says = f"{name} runs the gate, and was {'changed' if today[name] else 'removed'}"
            yield Loosening(f"hook:{name}", says, [before, today[name]], name)


def _gate_setup(path: Path) -> str:
    """Returns a file without its comments or, of a coding agent's settings, the gate's hooks."""
    text = path.read_text("utf-8", "replace") if path.is_file() else ""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        settings = json.loads(text)
        hooks = [
            json.dumps([event, hook], sort_keys=True)
            for event, each in settings["hooks"].items()
            for hook in each
        ]
        ours = sorted(filter(_RUNS_THE_GATE.search, hooks))
        return f"{ours} {bool(settings.get('disableAllHooks'))}"
    return "\n".join(row.rstrip() for row in text.splitlines() if row.strip()[:1] not in ("", "#"))


def _taped_calls(side: Side, name: str, sides: Sides) -> Iterator[tuple[str, TapedCall]]:
    """Yields a tape's calls, each with a key that is the same for requests that would match."""
    for trial in read_tape(side.project.root / name):
        tap = sides.new.config.adapters.get(trial.adapter, {}).get("tap")
        matcher = Matcher(tap.get("ignore", ()) if isinstance(tap, dict) else ())
        for call in (call for call in trial.calls if not call.was_filtered):
            leaves = list(matcher.leaves(call.request.body).items())
            yield json.dumps([trial.place, call.request.to, leaves]), call


def _example_marks(sides: Sides, old: list[str], new: set[str]) -> Iterator[Loosening]:
    """Finds citations that are newly marked as examples, or exempt though once checked."""
    before, after = (
        check_documents(
            side.project, FileTree(root := side.project.root), [root / n for n in names]
        )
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
