"""The run store: one folder for each run, to which trials are appended as they finish."""

import os
import shutil
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from evalkit.model import seal, secrets
from evalkit.model.errors import Refused
from evalkit.model.hiding import without_secrets
from evalkit.model.run import Planned, RunHeader
from evalkit.model.trial import Trial
from evalkit.model.wording import unknown
from evalkit.store.files import FORMAT, prepare_reports, read_json
from evalkit.store.journal import FIRST_LINE, Journal
from evalkit.store.sealing import sealed_plan, sealed_trial
from evalkit.suite.config import Project
from evalkit.suite.sealed_files import ensure_seal
from evalkit.system.writing import draft_of, writing

_HEADER, _CASES, _TRIALS = "run.json", "cases.jsonl", "trials.jsonl"
_TEXT_KEYS = ("input", "spec", "rivals", "given", "expected", "tools", "model", "user", "origin")
_encoder = msgspec.json.Encoder()


class StoredRun:
    """If a trial was stored twice, as after --resume, the later one counts."""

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
        """A case that has moved to holdout since is sealed as if it had always been there."""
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
        ensure_seal(self._project)
        dev = (p for p in self._stored_plan if p.case.split == "dev") if seal.is_active() else ()
        return {p.case.id for p in dev if seal.holds_case(p.case.id, p.script)}

    def _screened(self, trial: Trial) -> Trial:
        if trial.case in self._moved:
            return sealed_trial(trial)
        return without_secrets(trial) if seal.is_active() else trial

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def new_run_folder(project: Project, started: str) -> Path:
    """A name that sorts by time, and that no other run has."""
    prepare_reports(project.reports)
    moment = "".join(filter(str.isdigit, started))
    name = f"{moment[:8]}-{moment[8:14]}-{moment[14:20]}-{os.urandom(2).hex()}"
    return project.reports / "runs" / name


def places_of(project: Project, name: str) -> list[Path]:
    return [Path(name), project.root / name, project.reports / "runs" / name]


def stored_runs(project: Project) -> Iterator[StoredRun]:
    """Newest first."""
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
    """By its folder, from here or from the root, or by its id."""
    if name == "latest":
        return latest_run(project)
    for folder in places_of(project, name):
        if (folder / _HEADER).is_file():
            return StoredRun(project, folder.resolve())
    known = [run.folder.name for run in stored_runs(project)]
    where = project.name_of(project.reports / "runs")
    raise Refused(f"{unknown('run', name, known)} (runs are the folders under {where})")


def _encode(value: Any) -> bytes:
    if secrets.may_be_in(value):
        value = _hide_texts(msgspec.json.decode(_encoder.encode(value)))
    return _encoder.encode(value)


def _hide_texts(data: Any) -> Any:
    """A case may quote a secret, say to forbid it. Its id, file and split must stay as they are."""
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
