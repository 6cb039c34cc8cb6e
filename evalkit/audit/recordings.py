"""Checks the invariants on recordings that have no cases."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.base import Context
from evalkit.adapters.registry import AdapterSpec, choose_adapter, is_live
from evalkit.adapters.replay import LogAdapter
from evalkit.core.cases import Case, Split, Suite
from evalkit.core.errors import Problem, Refused
from evalkit.core.progress import Watch
from evalkit.core.reasons import Colour, Reason, colour_of
from evalkit.core.results import InvariantResult, Tallies
from evalkit.core.trials import Exchange, Failure, Trial
from evalkit.runner.execute import execute
from evalkit.runner.job import Job
from evalkit.suite.config import Project
from evalkit.suite.files import expand

CONVERSATIONS_KEPT = 10


class Offence(Struct, frozen=True):
    """A recording that broke an invariant, or could not be checked. `index` counts from 0."""

    file: str
    line: int
    index: int
    failures: list[Failure]
    is_sealed: bool = False


class Audit(Struct, frozen=True):
    """What an audit found. `examples` holds the conversations of the first few offences.

    `results` has the first successful result of each tool.
    """

    colour: Colour
    reasons: list[Reason]
    conversations: int
    invariants: list[InvariantResult]
    offences: list[Offence]
    examples: dict[int, Trial]
    results: dict[str, Any]
    logs: LogAdapter

    def recording(self, offence: Offence) -> tuple[list[Exchange], Any]:
        """Reads an offence's turns again, and returns them with its `given`."""
        name = str(offence.index)
        given = self.logs.recordings[name][0].fields(self.logs.settings).get("given")
        return self.logs.play_back(name, 0), given


class _AsCases(Sequence[tuple[Case, int]]):
    """Presents recordings as cases, each made when it is needed, since a log may hold millions."""

    def __init__(self, logs: LogAdapter, sealed: set[str]) -> None:
        self._recordings, self._sealed = logs.recordings, sealed

    def __len__(self) -> int:
        return len(self._recordings)

    def __getitem__(self, index: Any) -> Any:
        if (name := str(index)) not in self._recordings:
            raise IndexError(index)
        (at,) = self._recordings[name]
        split: Split = "holdout" if name in self._sealed else "dev"
        return Case(name, file=at.name, line=at.line, split=split), 0


def log_adapter(project: Project, name: str | None, files: Sequence[str]) -> AdapterSpec:
    """Returns an adapter for the files, with the `map` and `error_when` of the replay adapter."""
    config = project.config
    replays = [each for each, table in config.adapters.items() if not is_live(table.get("type"))]
    name = name or (config.adapter if config.adapter in replays else None)
    if name is None and len(replays) > 1:
        raise Refused(f"say whose map reads these files, with --adapter: {', '.join(replays)}")
    name = name or next(iter(replays), None)
    spec = choose_adapter(project, name) if name else AdapterSpec("logs", "log")
    if spec.kind.is_live:
        raise Refused(f"audit reads recordings, and adapter {name} is of type {spec.type}")
    found = {given: expand(Path.cwd(), given) for given in files}
    if missing := [given for given, paths in found.items() if not paths]:
        raise Refused(Problem(given, None, "there is no such file") for given in missing)
    paths = dict.fromkeys(os.path.realpath(path) for paths in found.values() for path in paths)
    return replace(spec, type="log", table=spec.table | {"path": list(paths)})


def audit(project: Project, suite: Suite, job: Job, watch: Watch) -> Audit:
    logs = LogAdapter(job.adapter.settings, Context(job.variant, job.timeout))
    holdout = {case.id for case in suite.cases if case.split == "holdout"}
    places = logs.recordings
    sealed = {n for n in (places if holdout else ()) if logs.case_named_in(places[n][0]) in holdout}
    wanted = _AsCases(logs, sealed)
    tallies = Tallies()
    offences, examples = [], {}
    firsts: dict[str, tuple[int, Any]] = {}
    running = closing(execute(replace(job, trials=wanted)))
    with watch("recordings", len(wanted)) as progress, running as trials:
        for trial in trials:
            progress.advance(bad=trial.verdict != "pass")
            tallies.add(trial.invariants)
            if trial.case not in sealed:
                _note_results(firsts, trial)
            if failures := [*trial.failures, *trial.tolerated]:
                place, index = places[trial.case][0], int(trial.case)
                if trial.case in sealed:
                    failures = [replace(f, message="sealed", mismatch=None) for f in failures]
                else:
                    examples[index] = trial
                    if len(examples) > CONVERSATIONS_KEPT:
                        del examples[max(examples, key=lambda i: _rank(examples[i]))]
                offences.append(
                    Offence(place.name, place.line, index, failures, trial.case in sealed)
                )
    offences.sort(key=lambda offence: offence.index)
    invariants = tallies.results(suite.invariants)
    reasons = [result.reason() for result in invariants if result.broken]
    reasons += _doubts(project, offences, len(wanted), tallies.checks)
    results = {name: result for name, (_, result) in firsts.items()}
    colour = colour_of(reasons)
    return Audit(colour, reasons, len(wanted), invariants, offences, examples, results, logs)


def _note_results(firsts: dict[str, tuple[int, Any]], trial: Trial) -> None:
    index = int(trial.case)
    for exchange in trial.exchanges:
        for action in exchange.observation.get("actions", ()):
            name, result = action["name"], action["result"]
            is_good = result is not None and action["status"] in ("ok", None)
            if is_good and (name not in firsts or index < firsts[name][0]):
                firsts[name] = index, result


def _rank(trial: Trial) -> tuple[bool, int]:
    return trial.verdict != "fail", int(trial.case)


def _doubts(project: Project, offences: list[Offence], total: int, checks: int) -> list[Reason]:
    errored = sum(any(f.verdict == "error" for f in each.failures) for each in offences)
    if errored > project.config.max_error_rate * total:
        return [Reason.of("recordings_errored", errored=errored, total=total)]
    if not total:
        return [Reason.of("no_recordings")]
    return [] if checks else [Reason.of("nothing_triggered")]
