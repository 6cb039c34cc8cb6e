"""Gives citations their verdicts: settles which file each one means, and reads each file once.

A citation with a commit is judged wholly at that commit, its path included.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from evalkit.core.wording import listed, show
from evalkit.evidence.anchors import Fit, fit, holds, judge
from evalkit.evidence.citation import Citation, Verdict
from evalkit.evidence.source import Source
from evalkit.evidence.targets import CitedFiles, Target

_MOST_CANDIDATES = 200
_CANDIDATES_NAMED = 5


def judge_all(files: CitedFiles, citations: Iterable[Citation]) -> dict[Citation, Verdict]:
    groups, verdicts = settle(files, citations)
    for target, group in groups.items():
        verdicts |= _judge_group(files, target, group)
    return verdicts


def settle(
    files: CitedFiles, citations: Iterable[Citation]
) -> tuple[dict[Target, list[Citation]], dict[Citation, Verdict]]:
    """The citations of each file, and the verdicts on those that mean no one file."""
    choices: dict[tuple[Target, ...], list[Citation]] = {}
    # A commit's files are listed once, and only a few such lists are kept.
    for citation in sorted(citations, key=lambda each: (each.repo, each.commit)):
        choices.setdefault(files.meant_by(citation), []).append(citation)
    groups: dict[Target, list[Citation]] = {}
    verdicts = {}
    for targets, group in choices.items():
        for citation, chosen in zip(group, _choose(files, targets, group), strict=True):
            if isinstance(chosen, Verdict):
                verdicts[citation] = chosen
            else:
                groups.setdefault(chosen, []).append(citation)
    return groups, verdicts


def _choose(
    files: CitedFiles, targets: Sequence[Target], group: list[Citation]
) -> list[Target | Verdict]:
    if len(targets) == 1:
        return [targets[0]] * len(group)
    if len(targets) > _MOST_CANDIDATES:
        return [_ambiguous(citation, targets) for citation in group]
    fits = [
        [fit(c, source) if isinstance(source, Source) else Fit.DOUBTFUL for c in group]
        for source in map(files.open, targets)
    ]
    return [
        _fittest(citation, dict(zip(targets, column, strict=True)))
        for citation, column in zip(group, zip(*fits, strict=True), strict=True)
    ]


def _fittest(citation: Citation, fits: dict[Target, Fit]) -> Target | Verdict:
    best = max(fits.values())
    targets = [target for target, each in fits.items() if each == best]
    if best == Fit.ABSENT:
        code, lacked = "not_found", show(citation.anchor)
        if not citation.anchor and citation.lines:
            code, lacked = "no_such_line", f"line {max(citation.lines)}"
        return Verdict(code, f"no file that ends in {citation.path} has {lacked}: {_names(fits)}")
    if len(targets) == 1 and citation.anchor:
        return targets[0]
    # That the others are too short today does not show which file a line was taken from.
    return _ambiguous(citation, targets if targets[1:] else sorted(fits, key=lambda t: -fits[t]))


def _ambiguous(citation: Citation, targets: Sequence[Target]) -> Verdict:
    advice = "write more of the path" + ("" if citation.anchor else ", and give an anchor")
    return Verdict("ambiguous_path", f"{citation.path} may be any of {_names(targets)}; {advice}")


def _names(targets: Iterable[Target]) -> str:
    return listed((target.names[0] for target in targets), _CANDIDATES_NAMED)


def _judge_group(
    files: CitedFiles, target: Target, group: list[Citation]
) -> dict[Citation, Verdict]:
    source = files.open(target)
    if isinstance(source, Verdict):
        return dict.fromkeys(group, source)
    verdicts = {c: replace(judge(c, source), file=source.name) for c in group}
    today = files.today(target, source.name) if target.commit else source
    if isinstance(today, Source) and today.text == source.text:
        return verdicts
    for citation, verdict in verdicts.items():
        if verdict.status in ("verified", "drifted") and _has_gone(citation, today):
            note = (
                f"{verdict.message}, at {target.commit} (the anchor has since gone from the file)"
            )
            code = "since_gone" if verdict.status == "verified" else verdict.code
            verdicts[citation] = replace(verdict, code=code, message=note)
    return verdicts


def _has_gone(citation: Citation, today: Source | Verdict) -> bool:
    if isinstance(today, Verdict):
        return today.status == "broken"
    # A short anchor may have become common, or left its lines, and still be there.
    return not holds(replace(citation, lines=(1, len(today.lines))), today)
