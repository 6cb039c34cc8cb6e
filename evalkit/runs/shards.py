"""Divides work among machines by name, and joins what they stored."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from evalkit.core.errors import Problem, Refused
from evalkit.core.formats import digest
from evalkit.core.results import Planned, RunHeader, Shard
from evalkit.core.wording import listed
from evalkit.runs.scores import Scoreboard
from evalkit.store.runs import StoredRun
from evalkit.suite.config import Project


def is_in_shard(name: str, shard: tuple[int, int]) -> bool:
    """Says whether a name belongs to a shard. Adding a case moves no other."""
    return int(digest(["shard", name]), 16) % shard[1] == shard[0] - 1


def describe_shard(shard: tuple[int, int], names: Sequence[str], is_whole: bool) -> Shard:
    return Shard(*shard, digest(sorted(names)), len(names), is_whole)


def shard_of(
    header: RunHeader, plan: Sequence[Planned], shard: tuple[int, int]
) -> tuple[RunHeader, list[Planned]]:
    own = [
        replace(planned, place=place)
        for place, planned in enumerate(plan)
        if is_in_shard(planned.case.id, shard)
    ]
    about = describe_shard(shard, [planned.case.id for planned in plan], header.whole)
    return replace(header, shard=about, whole=False), own


def refuse_misfits(parts: Sequence[tuple[str, Shard | None, Mapping[str, Any]]]) -> None:
    """Refuses shards that were made differently, or that leave a gap or overlap.

    Each part is a name, its shard, and the facts that all must share, under words for them.
    """
    shards = {name: shard for name, shard, _ in parts if shard}
    if whole := [name for name, shard, _ in parts if shard is None]:
        raise Refused(Problem(name, None, "this was not made with --shard") for name in whole)
    facts = [
        {**same, "number of shards": shards[name].of, "selection": shards[name].selection}
        for name, _, same in parts
    ]
    first = parts[0][0]
    problems = [
        Problem(name, None, f"it differs from {first} in its {listed(odd)}; run all shards alike")
        for (name, _, _), own in zip(parts, facts, strict=True)
        if (odd := [what for what in own if own[what] != facts[0][what]])
    ]
    if not problems:
        total, given = shards[first].of, Counter(shards[name].number for name, _, _ in parts)
        gaps = [f"{n}/{total}" for n in range(1, total + 1) if n not in given]
        overlaps = [f"{n}/{total}" for n, times in sorted(given.items()) if times > 1]
        if gaps:
            problems.append(Problem(None, None, f"a gap: shard {listed(gaps)} is missing"))
        if overlaps:
            problems.append(
                Problem(None, None, f"an overlap: shard {listed(overlaps)} is given twice")
            )
    if problems:
        raise Refused(problems)


def merge_runs(project: Project, parts: Sequence[StoredRun]) -> Scoreboard:
    """Joins shards into a new run, as if one machine had made it."""
    refuse_misfits([(part.name, part.header.shard, _facts(part)) for part in parts])
    header = parts[0].header
    assert header.shard is not None
    plan = sorted(
        (planned for part in parts for planned in part.plan),
        key=lambda planned: (planned.sealed, planned.place, planned.case.id),
    )
    if not len(plan) == len({planned.case.id for planned in plan}) == header.shard.size:
        raise Refused(f"the shards hold {len(plan):,} cases, and should hold {header.shard.size:,}")
    now = datetime.now(UTC).isoformat(timespec="microseconds")
    dirty = any(part.header.dirty for part in parts) or header.dirty
    header = replace(header, started=now, shard=None, whole=header.shard.is_of_whole, dirty=dirty)
    board = Scoreboard(StoredRun.create(project, header, plan))
    try:
        with board.run.trials.appending() as append:
            for part in parts:
                for _, trial in part.trials.records():
                    board.add(trial, append(trial))
    except BaseException:
        board.run.remove()
        raise
    return board


def _facts(run: StoredRun) -> dict[str, Any]:
    header = run.header
    return {
        "cases' fingerprint": header.fingerprints.cases,
        "sources' fingerprint": header.fingerprints.sources,
        "adapter's fingerprint": header.fingerprints.adapter,
        "commit": header.commit,
        "split": header.split,
        "k": header.k,
        "pass rates": header.policy,
        "--tape": header.tape,
        "--reveal": header.revealed,
    }
