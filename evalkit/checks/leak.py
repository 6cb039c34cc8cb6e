"""The `leak` check: inputs that were pasted into the sources, and holdout that repeats dev."""

import functools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from evalkit.checks.base import concluded, read_texts, unchecked
from evalkit.checks.near_copies import NEAR_REPEAT, ConversationIndex, SourceIndex
from evalkit.core.cases import Case, Suite
from evalkit.core.errors import Refused
from evalkit.core.results import CheckResult, Finding
from evalkit.core.trials import Verdict
from evalkit.core.wording import as_text, count, show
from evalkit.suite.config import Project
from evalkit.suite.files import source_files
from evalkit.suite.imports import CODE_SUFFIXES, AgentFiles
from evalkit.syntax.words import fold, is_unspaced
from evalkit.tapes.modes import FOLDER

SHORTEST_INPUT = 16

_CODE_NAME = re.compile(r"[A-Za-z_./:-]+")
_SENTENCE_MARKS = re.compile(r"""[.,!?;:"'。、](?!\d)""")
_PRECEDENCE: tuple[Verdict, ...] = ("fail", "error", "pass")


def loaded_texts(project: Project, adapter: str | None, sources: list[Path]) -> dict[str, str]:
    """Returns the files that the agent loads although `sources` omits them."""
    config, root = project.config, project.root
    chosen = adapter or config.adapter
    names = [chosen] if chosen else [name for name in config.adapters if name != config.judge]
    apart = [root / name for name in (config.cases, config.probes, config.reports, FOLDER)]
    apart.append(root / project.file.name)
    texts: dict[Path, str] = {}
    for name in names:
        agent = AgentFiles(root, config.adapters.get(name, {}), apart)
        # Behind a URL or a launcher, the sources are all that is known of the agent.
        texts |= agent.loaded(agent.entries or [f for f in sources if f.suffix in CODE_SUFFIXES])
    listed = set(sources)
    return {project.name_of(file): text for file, text in texts.items() if file not in listed}


def check_leak(project: Project, suite: Suite, adapter: str | None = None) -> CheckResult:
    halves = [_in_sources(project, suite.cases, adapter), _between_splits(project, suite.cases)]
    halves += _on_tapes(project, suite.cases)
    summary = "; ".join(half.summary for half in halves)
    verdicts = {half.verdict for half in halves}
    if verdicts == {"skip"}:
        advice = 'set up either half, or give a reason under [gate.skip]: leak = "..."'
        return CheckResult("error", f"nothing to check: {summary}; {advice}")
    verdict = next(verdict for verdict in _PRECEDENCE if verdict in verdicts)
    findings = [found for half in halves for found in half.findings]
    return CheckResult(verdict, summary, findings, unsure=sum(half.unsure for half in halves))


def _on_tapes(project: Project, cases: Iterable[Case]) -> list[CheckResult]:
    from evalkit.tapes.files import file_name

    names = (file_name(case.id) for case in cases if case.split == "holdout")
    if not (taped := sum((project.root / FOLDER / name).exists() for name in names)):
        return []
    # A tape's name would give away the id of its case.
    summary = f"{count(taped, 'holdout case')} still on tape"
    message = f"{summary}; `evalkit run --tape update` drops such tapes"
    return [concluded(summary, [Finding(FOLDER, 1, message, code="holdout_in_source")], [])]


def _in_sources(project: Project, cases: Iterable[Case], adapter: str | None) -> CheckResult:
    try:
        sources = source_files(project)
        texts, unread = read_texts(project, sources)
    except Refused as refusal:
        return unchecked(refusal.problems)
    if project.config.sources and not texts:
        summary = "`sources` names no readable text outside the cases, probes and reports"
        return unchecked([project.file.problem(("sources",), summary), *unread])
    omitted = loaded_texts(project, adapter, sources)
    if not texts and not omitted:
        return CheckResult("skip", "no `sources` to search (list the agent's code and prompts)")
    searched = [
        (case, passages)
        for case in cases
        if not (case.allow_leak and case.split == "dev")
        and (passages := [text for said in case.inputs for text in _passages(said)])
    ]
    if not searched:
        wanted = f"input of {SHORTEST_INPUT} characters or more, without allow_leak,"
        return CheckResult("skip", f"no {wanted} to search `sources` for")
    copies = functools.cache(SourceIndex(texts | omitted).copies)
    findings, leaked = [], 0
    for case, passages in searched:
        places: Counter[tuple[str, int]] = Counter()
        for passage in passages:
            places |= Counter(copies(passage))
        leaked += bool(places)
        findings += [_pasted(case, *place) for place in places.elements()]
    # In the order of the sources, which says nothing about the order of holdout.
    findings.sort(key=lambda found: (found.file, found.line, found.message))
    summary = f"{leaked:,} of {count(len(searched), 'case')} found in "
    summary += count(len(texts), "source file")
    if omitted:
        summary += f" and {len(omitted):,} more that the agent loads"
    return concluded(summary, findings, unread)


def _pasted(case: Case, file: str, line: int) -> Finding:
    if case.split == "holdout":
        message = (
            "a holdout case's input, or a near copy, is here; remove it, and replace that case, "
            "since it has been seen. Holdout cannot be excused with allow_leak"
        )
        return Finding(file, line, message, code="holdout_in_source")
    message = (
        f"an input of the dev case {show(case.id)}, or a near copy, is here; write the general "
        "rule in its place, or give the case `allow_leak: <reason>` if it is meant as an example"
    )
    return Finding(file, line, message, debt=case.id, code="dev_in_source")


def _between_splits(project: Project, cases: Iterable[Case]) -> CheckResult:
    spoken = [(case, text) for case in cases if (text := conversation_text(case.inputs))]
    dev = {text: case for case, text in reversed(spoken) if case.split == "dev"}
    holdout = [text for case, text in spoken if case.split == "holdout"]
    if not dev or not holdout:
        split = "dev" if holdout else "holdout"
        advice = (
            f"add cases of {SHORTEST_INPUT} characters or more to {project.config.cases}/{split}"
        )
        return CheckResult("skip", f"no {split} conversation to compare ({advice})")
    repeated_by = functools.cache(ConversationIndex(list(dev)).repeated_by)
    repeats = Counter(map(repeated_by, holdout))
    findings = [
        Finding(
            case.file,
            case.line,
            f"the dev case {show(case.id)} is at least {NEAR_REPEAT}% the same as "
            f"{count(repeats[text], 'holdout conversation')}; put a new conversation in holdout",
            code="holdout_repeats_dev",
        )
        for text, case in reversed(dev.items())
        if repeats[text]
    ]
    total = count(len(holdout), "holdout conversation")
    summary = f"{len(holdout) - repeats[None]:,} of {total} found in dev"
    return concluded(summary, findings, [])


def _passages(given: Any) -> list[str]:
    """Returns what to search for: a text itself, or a mapping's sentences, or the whole mapping."""
    if isinstance(given, str):
        return [given] if _is_long(given) else []
    # Names, such as an event's type or a product, are shared with the code by design.
    values = [value for value in _values(given) if not _CODE_NAME.fullmatch(value)]
    sentences = [value for value in values if _is_long(value) and _is_sentence(value)]
    if sentences or len(values) < 2 or not _is_long("".join(values)):
        return sentences
    return [json.dumps(given, indent=indent, default=str) for indent in (None, 1)]


def conversation_text(inputs: Sequence[Any]) -> str:
    """Joins a conversation's inputs, or returns "" if a match could be chance."""
    is_long = _is_long("".join(" ".join(_values(said)) for said in inputs))
    return folded_turns(inputs) if is_long else ""


def folded_turns(inputs: Sequence[Any]) -> str:
    turns = (" ".join(_values(said)) for said in inputs)
    return "\n".join(fold(_SENTENCE_MARKS.sub(" ", fold(turn))).strip() for turn in turns)


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        data = [data[key] for key in sorted(data, key=str)]
    if isinstance(data, list | tuple):
        for item in data:
            yield from _values(item)
    else:
        yield as_text(data)


def _is_long(text: str) -> bool:
    start = fold(text).strip()[:SHORTEST_INPUT]
    return len(start) + sum(map(is_unspaced, start)) >= SHORTEST_INPUT


def _is_sentence(text: str) -> bool:
    return len(text.split()) > 1 or not text.isascii()
