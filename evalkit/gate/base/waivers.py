"""The loosenings that someone has answered for, in one short file made to be reviewed."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from evalkit.gate.base.loosening import Loosening
from evalkit.model.check import WAIVERS_FILE, Waiver
from evalkit.model.errors import Problem, Refused
from evalkit.model.wording import unknown
from evalkit.store.files import FORMAT, keep_in_git, load_report, store_report
from evalkit.suite.config import Project


class Compared(Protocol):
    """`landed` are the waivers that the base already holds, which have lapsed."""

    commit: str
    loosenings: list[Loosening]
    landed: list[Waiver]


class _Stored(Struct, frozen=True, forbid_unknown_fields=True):
    waivers: list[Waiver]
    format: int = FORMAT


def load_waivers(project: Project) -> list[Waiver]:
    stored = load_report(project, WAIVERS_FILE, _Stored)
    return stored.waivers if stored else []


def in_force(project: Project, found: Compared) -> dict[str, Waiver]:
    """By the id of their loosening, and in its words: the file's may have been edited."""
    fresh = {
        w.change: w for w in load_waivers(project) if w not in found.landed and w.reason.strip()
    }
    return {
        each.id: Waiver(each.id, each.says, waiver.reason, waiver.change, waiver.base)
        for each in found.loosenings
        if (waiver := fresh.get(each.change))
    }


def waive(project: Project, found: Compared, reason: str, ids: Sequence[str]) -> list[Waiver]:
    """Adds waivers, for all that is not yet waived unless `ids` choose, and drops lapsed ones."""
    kept = in_force(project, found)
    chosen = _chosen(found.loosenings, ids) or [e for e in found.loosenings if e.id not in kept]
    added = [Waiver(e.id, e.says, reason, e.change, found.commit[:12]) for e in chosen]
    waivers = sorted((kept | {each.id: each for each in added}).values(), key=lambda each: each.id)
    if waivers != load_waivers(project):
        store_report(project, WAIVERS_FILE, _Stored(waivers))
        keep_in_git(project.reports, WAIVERS_FILE)
    return added


def _chosen(loosenings: Sequence[Loosening], ids: Sequence[str]) -> list[Loosening]:
    """`refund` stands for `case:refund`, and for whatever else was loosened under that name."""

    def named(name: str) -> list[Loosening]:
        return [each for each in loosenings if name in (each.id, each.id.partition(":")[2])]

    known = [each.id for each in loosenings]
    if strangers := [name for name in ids if not named(name)]:
        raise Refused(Problem(None, None, unknown("loosening", n, known)) for n in strangers)
    return [each for name in ids for each in named(name)]
