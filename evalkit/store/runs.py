"""Stores each run in a folder, appends its trials as they finish, and prunes old runs."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalkit.core import secrets
from evalkit.core.cases import SPLITS
from evalkit.core.errors import Refused
from evalkit.core.formats import FORMAT
from evalkit.core.results import Planned, RunHeader
from evalkit.core.trials import Trial
from evalkit.core.wording import unknown
from evalkit.holdout.running import sealed_plan, sealed_trial
from evalkit.holdout.seal import seal_of
from evalkit.store.journal import FIRST_LINE, Journal
from evalkit.store.reports import load_report
from evalkit.suite.config import Project
from evalkit.system.files import draft_of, prepare_reports, read_json, write_json, writing

_HEADER, _CASES, _TRIALS = "run.json", "cases.jsonl", "trials.jsonl"
_TEXT_KEYS = ("input", "spec", "rivals", "given", "expected", "tools", "model", "user", "origin")
_encoder = msgspec.json.Encoder()


_SIDE_BY_SIDE = "rivals.json"


class StoredRun:
    """One stored run. If a trial was stored twice, as after --resume, the later one counts."""

    def __init__(self, project: Project, folder: Path) -> None:
        self._project = project
        self.folder, self.name = folder, project.name_of(folder)
        self.trials = Journal(project, folder / _TRIALS, Trial, self._screened)
        self._cases = Journal(project, folder / _CASES, Planned)

    @classmethod
    def create(cls, project: Project, header: RunHeader, plan: Sequence[Planned]) -> "StoredRun":
        folder = new_run_folder(project, header.started)
        with writing(folder), draft_of(folder) as draft:
            draft.mkdir(parents=True)
            described = {"format": FORMAT, **msgspec.structs.asdict(header)}
            (draft / _HEADER).write_bytes(msgspec.json.format(_encode(described)) + b"\n")
            with (draft / _CASES).open("wb") as stream:
                stream.write(FIRST_LINE)
                stream.writelines(_encode(planned) + b"\n" for planned in plan)
            (draft / _TRIALS).write_bytes(FIRST_LINE)
            draft.rename(folder)
        run = cls(project, folder)
        run.header, run.plan = header, list(plan)
        return run

    @cached_property
    def header(self) -> RunHeader:
        return read_json(self.folder / _HEADER, RunHeader, f"{self.name}/{_HEADER}")

    @cached_property
    def plan(self) -> list[Planned]:
        """Returns the run's cases.

        One that is holdout by now is sealed as if it always had been.
        """
        plan = self._stored_plan
        if not self._moved:
            return plan
        moved = [
            replace(p, case=replace(p.case, split="holdout"))
            for p in plan
            if p.case.id in self._moved
        ]
        return [*(p for p in plan if p.case.id not in self._moved), *sealed_plan(moved)]

    @cached_property
    def _stored_plan(self) -> list[Planned]:
        return [planned for _, planned in self._cases.records(may_be_torn=False)]

    @cached_property
    def _moved(self) -> set[str]:
        seal = seal_of(self._project)
        dev = (p for p in self._stored_plan if p.case.split == "dev") if seal.is_active else ()
        return {
            p.case.id
            for p in dev
            if seal.holds_case(p.case.id, p.script) or seal.may_hold_unread(p.case.id)
        }

    def _screened(self, trial: Trial) -> Trial:
        return sealed_trial(trial) if trial.case in self._moved else trial

    def is_finished(self) -> bool:
        """Says whether nothing is left to resume. A shard is not finished until it is merged."""
        if self.header.shard or self.trials.is_in_use:
            return False
        done = {(t.case, t.number): t.is_finished for _, t in self.trials.records()}
        return all(done.get((p.case.id, n)) for p in self.plan for n in range(p.trials))

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def new_run_folder(project: Project, started: str) -> Path:
    """Returns a folder name that sorts by time, and that no other run has."""
    prepare_reports(project.reports)
    moment = "".join(filter(str.isdigit, started))
    name = f"{moment[:8]}-{moment[8:14]}-{moment[14:20]}-{os.urandom(2).hex()}"
    return project.reports / "runs" / name


def places_of(project: Project, name: str) -> list[Path]:
    return [Path(name), project.root / name, project.reports / "runs" / name]


def stored_runs(project: Project) -> Iterator[StoredRun]:
    """Yields the stored runs, the newest first."""
    for header in sorted((project.reports / "runs").glob(f"[!.]*/{_HEADER}"), reverse=True):
        yield StoredRun(project, header.parent)


def latest_run(
    project: Project, split: str = "dev", shard: tuple[int, int] | None = None
) -> StoredRun:
    for run in stored_runs(project):
        own = run.header.shard
        if run.header.split in (split, "all") and shard in (None, own and (own.number, own.of)):
            return run
    what = "this shard" if shard else f"{split} cases"
    raise Refused(f"there is no stored run of {what} yet; start with `evalkit run`")


def find_run(project: Project, name: str) -> StoredRun:
    """Finds a run by its id, or by its folder as seen from here or from the root."""
    if name == "latest":
        return latest_run(project)
    for folder in places_of(project, name):
        if (folder / _HEADER).is_file():
            return StoredRun(project, folder.resolve())
    known = [run.folder.name for run in stored_runs(project)]
    where = project.name_of(project.reports / "runs")
    raise Refused(f"{unknown('run', name, known)} (runs are the folders under {where})")


def _encode(value: Any) -> bytes:
    if secrets.are_known():
        value = _hide_texts(msgspec.json.decode(_encoder.encode(value)))
    return _encoder.encode(value)


def _hide_texts(data: Any) -> Any:
    """Hides the secrets that a case quotes, as to forbid them, but not in its id, file or split."""
    if isinstance(data, list):
        return [_hide_texts(item) for item in data]
    if not isinstance(data, dict):
        return data
    hidden = {
        key: secrets.hide_in(item) if key in _TEXT_KEYS else _hide_texts(item)
        for key, item in data.items()
    }
    if "kind" in data and "spec" in data:
        hidden["id"] = secrets.hide(data["id"])
    return hidden


class _GatedRuns(Struct):
    runs: dict[str, str] = {}


def prune(project: Project) -> None:
    """Removes finished runs past `keep_runs`, but for the last gate's and each split's newest."""
    old = list(stored_runs(project))[project.config.keep_runs :]
    with suppress(Refused):  # with a damaged receipt, it is not known what must stay
        kept = set(_in_use(project) if old else ())
        for run in old:
            with suppress(Refused, OSError):
                if run.name not in kept and run.is_finished():
                    run.remove()


def _in_use(project: Project) -> Iterator[str]:
    receipt = load_report(project, "gate.json", _GatedRuns)
    yield from receipt.runs.values() if receipt else ()
    for split in SPLITS:
        with suppress(Refused):
            yield latest_run(project, split).name


class _SideBySide(Struct):
    runs: list[str]


def mark_side_by_side(runs: list[StoredRun]) -> None:
    """Notes, in the last run's folder, that one command made these runs to compare them."""
    write_json(runs[-1].folder / _SIDE_BY_SIDE, {"runs": [run.folder.name for run in runs]})


def latest_side_by_side(project: Project) -> list[StoredRun]:
    """Returns the runs that the latest command made side by side, if it did."""
    runs = {run.folder.name: run for run in stored_runs(project)}
    newest = next(iter(runs.values()), None)
    if newest is None or not (newest.folder / _SIDE_BY_SIDE).is_file():
        return []
    marked = read_json(newest.folder / _SIDE_BY_SIDE, _SideBySide, f"{newest.name}/{_SIDE_BY_SIDE}")
    return [runs[name] for name in marked.runs if name in runs]
