"""`evalkit report` gathers the stored results that a report shows, in whichever format."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.registry import AdapterSpec
from evalkit.commands.compare import Compared
from evalkit.core.cases import SPLITS, Suite
from evalkit.core.errors import Refused
from evalkit.core.reasons import Colour
from evalkit.core.results import (
    CaseResult,
    Fingerprints,
    Results,
    RunHeader,
    SplitResult,
    TrialOutcome,
    Waiver,
)
from evalkit.core.trials import Trial, Verdict
from evalkit.core.wording import count
from evalkit.evidence.report import REPORT_FILE, EvidenceReport, digest_of_files
from evalkit.gate.receipt import DECIDING_REPORTS, Content, Receipt, load_receipt
from evalkit.holdout import log
from evalkit.holdout.running import sealed_results
from evalkit.holdout.seal import seal_of
from evalkit.proof.findings import FUZZ_FILE, FuzzSummary
from evalkit.proof.mutation import report as mutation
from evalkit.proof.mutation.report import MutationReport
from evalkit.proof.probes import report as probing
from evalkit.proof.probes.report import ProbeReport
from evalkit.runs.comparison import with_baseline
from evalkit.runs.plans import fingerprints, is_dirty, uncommitted_files, what_changed
from evalkit.runs.scores import WORST_FIRST, Scoreboard, joined
from evalkit.store.baseline import load_baseline
from evalkit.store.reports import load_report
from evalkit.store.runs import StoredRun, find_run, stored_runs
from evalkit.suite.config import Project
from evalkit.suite.files import files_digest, source_files
from evalkit.suite.load import load_suite
from evalkit.system import git

_TREND_RUNS = 40
_TREND_BYTES = 64 * 1024 * 1024
_REPORTS = ("receipt", "probes", "mutation", "evidence", "fuzzed")


class Headline(Struct, frozen=True):
    colour: Colour
    text: str


class Unsettled(Struct, frozen=True):
    """An earlier result on today's content that was not green. `cases` are dev cases' ids."""

    colour: Colour
    text: str
    cases: list[str] = []


class Later(Struct, frozen=True):
    """A case that was run again after the whole run, in which its verdict was `before`."""

    case: CaseResult
    before: Verdict | None
    header: RunHeader

    @property
    def is_worse(self) -> bool:
        return self.case.verdict in ("fail", "error") and self.before not in ("fail", "error")


class Point(Struct, frozen=True):
    """The figures of one split in one complete run, for the chart of pass rates over time."""

    run: str
    started: str
    commit: str | None
    split: str
    figures: SplitResult


@dataclass
class Report:
    """The results that a report shows. Any part may be missing.

    `runs` gives each split's run, and `results` joins them. `stale` says why a part is older than
    the project; its keys are the splits, "gate", "probes", "mutation", "evidence" and "fuzz".
    `removed` are the splits whose run in the gate is no longer stored. `head` is today's commit,
    if the project does not differ from it. `unsettled` are the runs and checks on today's content
    that are not shown, were not green, and that no newer result has put right.
    """

    project: Project
    runs: dict[str, StoredRun] = dataclasses.field(default_factory=dict)
    results: Results | None = None
    receipt: Receipt | None = None
    probes: ProbeReport | None = None
    mutation: MutationReport | None = None
    evidence: EvidenceReport | None = None
    stale: dict[str, str] = dataclasses.field(default_factory=dict)
    fuzzed: FuzzSummary | None = None
    later: list[Later] = dataclasses.field(default_factory=list)
    removed: list[str] = dataclasses.field(default_factory=list)
    unsettled: list[Unsettled] = dataclasses.field(default_factory=list)
    head: str | None = None
    compared: list[Compared] = dataclasses.field(default_factory=list)

    def for_display(self) -> "Report":
        """Returns a copy in which holdout's text is hidden, once for every format."""
        seal = seal_of(self.project)
        parts = (*_REPORTS, "results", "later", "unsettled", "compared")
        return dataclasses.replace(self, **{p: seal.hide_in(getattr(self, p)) for p in parts})

    @property
    def skipped_checks(self) -> dict[str, str]:
        """Returns the reason for each skipped check, which every report prints."""
        checks = self.receipt.checks if self.receipt else ()
        return self.project.config.gate.skip | {
            c.name: c.summary for c in checks if c.verdict == "skip"
        }

    @property
    def sandbox(self) -> str:
        """Says why the sandbox was off for any of the parts, or returns "" if it never was."""
        parts = (self.receipt, self.results, self.probes, self.mutation, self.fuzzed)
        return "; ".join(dict.fromkeys(part.sandbox for part in parts if part and part.sandbox))

    @property
    def waivers(self) -> list[Waiver]:
        """Returns the waivers in force, whose reasons every report prints."""
        return self.receipt.base.waivers if self.receipt and self.receipt.base else []

    @property
    def outdated(self) -> dict[str, str]:
        """Returns the stale parts that bear on the verdict. Fuzzing is no part of the gate."""
        return {part: why for part, why in self.stale.items() if part != "fuzz"}

    def headline(self) -> Headline:
        """Returns the worst verdict of any part.

        A green that is out of date vouches for nothing.
        """
        receipt = self.receipt
        if receipt and receipt.whole and "gate" not in self.stale and receipt.colour != "green":
            return Headline(receipt.colour, f"Do not ship: {'; '.join(receipt.reasons)}.")
        parts = (receipt, self.results, self.probes, self.mutation)
        verdicts = [(part.colour, "; ".join(part.reasons)) for part in parts if part]
        verdicts += [self.evidence.verdict()] if self.evidence else []
        verdicts += [(each.colour, each.text) for each in self.unsettled]
        if worse := sum(each.is_worse for each in self.later):
            verdicts.append(("inconclusive", f"{count(worse, 'case')} did not pass a later run"))
        if not verdicts:
            return Headline("inconclusive", "No case or check has been run.")
        colour = min((colour for colour, _ in verdicts), key=WORST_FIRST.index)
        if colour != "green":
            reasons = dict.fromkeys(why for each, why in verdicts if each != "green")
            return Headline(colour, f"Do not ship: {'; '.join(reasons)}.")
        if self.outdated:
            return Headline("inconclusive", "It was green, but some results are out of date.")
        if receipt and receipt.whole:
            return Headline(
                "green", f"The gate passed on this content{receipt.on_tapes}: it may be delivered."
            )
        return Headline("green", "All that ran is green. The whole gate is not part of this.")

    def trial(self, case: CaseResult, outcome: TrialOutcome) -> Trial | None:
        """Reads a trial for display, or returns None if it is sealed or never ran."""
        if outcome.position is None or case.planned.sealed:
            return None
        trial = self.runs[case.planned.case.split].trials.at(outcome.position)
        return seal_of(self.project).hide_in(trial)

    def trend(self) -> list[Point]:
        return trend(self)


def choose_runs(contents: Report, reveal: bool) -> dict[str, list[StoredRun]]:
    """Chooses each split's run, and returns the partial runs that came after it, newest first.

    A run of a few cases does not displace the gate's.
    """
    project = contents.project
    partial: dict[str, list[StoredRun]] = {}
    for split in SPLITS:
        gated = PurePath(contents.receipt.runs.get(split, "") if contents.receipt else "").name
        if gated and not (project.reports / "runs" / gated).is_dir():
            contents.removed.append(split)
        wants_whole = gated and not (reveal and split == "holdout")
        newer: list[StoredRun] = []
        for run in _holding(stored_runs(project), split):
            if wants_whole and run.folder.name < gated and newer:
                break
            if run.header.whole or not wants_whole:
                contents.runs[split], partial[split] = run, newer
                break
            newer.append(run)
        if newer and split not in contents.runs:
            contents.runs[split] = newer[0]
    return partial


def later_results(shown: Results, partial: Mapping[str, Sequence[StoredRun]]) -> list[Later]:
    """Returns each case's newest result in the partial runs, with those that got worse first."""
    before = {case.id: case.verdict for case in shown.cases}
    found: dict[str, Later] = {}
    for split, runs in partial.items():
        for run in runs:
            with suppress(Refused):
                for case in sealed_results(Scoreboard.of_stored(run).results([split])).cases:
                    if any(outcome.position is not None for outcome in case.outcomes):
                        found.setdefault(case.id, Later(case, before.get(case.id), run.header))
    return sorted(found.values(), key=lambda e: (not e.is_worse, e.before == e.case.verdict))


def unsettled(contents: Report, present: "Staleness") -> Iterator[Unsettled]:
    """Yields each bad result that a narrower one, or a run with another adapter, would hide."""
    if contents.receipt and "gate" not in contents.stale:
        for name, verdict in contents.receipt.left_open.items():
            text = f"the check {name} did not pass an earlier gate, and did not run again"
            yield Unsettled("red" if verdict == "fail" else "inconclusive", text)
    project = contents.project
    today = (git.head_commit(project.root), uncommitted_files(project, "HEAD"))
    for split in SPLITS:
        runs = [r for r in _holding(stored_runs(project), split) if not present.since_run(r.header)]
        # An edit outside `sources` leaves a run current. If that edit was taken back, the run
        # must not settle one that tested today's very files.
        exact = [run for run in runs if (run.header.commit, run.header.files) == today]
        found = _hidden_runs(contents, split, runs)
        if exact != runs:
            found = _hidden_runs(contents, split, exact) | found
        yield from found.values()


def _hidden_runs(contents: Report, split: str, runs: list[StoredRun]) -> dict[str, Unsettled]:
    """Returns, by name, the runs that were not green, are not shown, and were not run again."""
    told = [run.header for run in contents.runs.values()] + [e.header for e in contents.later]
    found: dict[str, Unsettled] = {}
    settled: set[str] = set()
    seen: set[tuple[str, str]] = set()
    for run in runs:
        header = run.header
        if header.adapter in settled:
            continue
        if header.whole:
            settled.add(header.adapter)
        with suppress(Refused):
            results = Scoreboard.of_stored(run).results([split])
            ran = [c for c in results.cases if any(o.position is not None for o in c.outcomes)]
            # An invariant can make a run red although each of its cases passes.
            bad = [case for case in ran if case.verdict in ("fail", "error")]
            blamed = results.cases if results.unfinished and not bad else bad or ran
            left = [case.id for case in blamed if (header.adapter, case.id) not in seen]
            seen.update((header.adapter, case.id) for case in ran)
            is_shown = split in contents.runs and contents.runs[split].folder == run.folder
            is_told = is_shown or (not header.whole and header in told)
            if results.unfinished:
                settled.discard(header.adapter)
            # Another adapter that gave no answer says nothing against the one that is shown.
            is_own = any(header.adapter == each.adapter for each in told)
            counts = results.colour == "red" or (is_own and results.colour != "green")
            if counts and left and not is_told:
                text = (
                    f"run {run.folder.name} with adapter {header.adapter} is {results.colour}, "
                    f"and {count(len(left), f'{split} case')} of it did not run again"
                )
                found[run.name] = Unsettled(results.colour, text, left if split == "dev" else [])
    return found


def _holding(runs: Iterator[StoredRun], split: str) -> Iterator[StoredRun]:
    for run in runs:
        if run.header.split in (split, "all") and any(p.case.split == split for p in run.plan):
            yield run


class Staleness:
    """Says how the project has changed since a result was stored.

    A report must render even if today's cases do not load, and `suite` is then None.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self._today: dict[tuple[str, str], Fingerprints] = {}
        self.suite: Suite | None
        try:
            self.suite = load_suite(project, needs_cases=False)
        except Refused:
            self.suite = None

    def of(self, report: Report) -> dict[str, str]:
        """Returns why each part of the report is out of date, for those that are."""
        stale = {split: self.since_run(run.header) for split, run in report.runs.items()}
        stale["gate"] = self.since_gate(report.receipt) if report.receipt else ""
        stale["evidence"] = self.since_evidence(report.evidence) if report.evidence else ""
        for part, proof in (("probes", report.probes), ("mutation", report.mutation)):
            stale[part] = self.since_proof(proof.fingerprints) if proof else ""
        if report.mutation and "cases" not in report.mutation.against:
            stale["mutation"] = self.since_sources(report.mutation.fingerprints)
        stale["fuzz"] = self.since_fuzzing(report.fuzzed) if report.fuzzed else ""
        return {part: why for part, why in stale.items() if why}

    def since_run(self, header: RunHeader) -> str:
        if header.adapter not in self._project.config.adapters:
            return f"it tested {header.adapter}, which is not among the configured adapters"
        return self._since(header.fingerprints, header.split, [header.adapter])

    def since_proof(self, then: Fingerprints) -> str:
        return self._since(then, "dev", list(self._project.config.adapters))

    def since_fuzzing(self, found: FuzzSummary) -> str:
        if found.fingerprints is None:
            return "what it tested was not recorded"
        today = {each.id: each.trusts_model for each in self.suite.invariants} if self.suite else {}
        is_same = today == {each.id: each.reason for each in found.invariants}
        return self.since_proof(found.fingerprints) or (
            "" if is_same else "the invariants have changed since"
        )

    def since_sources(self, then: Fingerprints) -> str:
        with suppress(Refused):
            if then.sources == files_digest(self._project, source_files(self._project)):
                return ""
        return "the sources have changed since"

    def since_gate(self, receipt: Receipt) -> str:
        is_same = receipt.content == Content(self._project).hash
        return "" if is_same else "the project has changed since"

    def since_evidence(self, report: EvidenceReport) -> str:
        is_same = report.digest == digest_of_files(self._project, report.files)
        return "" if is_same else "the documents, or the files that they cite, have changed since"

    def _since(self, then: Fingerprints, split: str, adapters: list[str]) -> str:
        if self.suite is None:
            return "the cases have changed since, and do not load"
        if not self.suite.cases:
            return "the cases have been removed since" if adapters else ""
        changes = []
        for name in adapters:
            table = dict(self._project.config.adapters[name])
            spec = AdapterSpec(name, table.pop("type", ""), table)
            try:
                if (split, name) not in self._today:
                    self._today[split, name] = fingerprints(self._project, self.suite, split, spec)
                changes.append(what_changed(then, self._today[split, name]))
            except (Refused, KeyError):
                changes.append("the sources")
        fewest = min(changes, key=len, default="the adapter's settings")
        return f"{fewest} have changed since" if fewest else ""


def trend(contents: Report) -> list[Point]:
    """Returns the complete runs up to the one shown, oldest first. A damaged one is left out."""
    newest = max((run.folder.name for run in contents.runs.values()), default="")
    points: list[Point] = []
    size = 0
    for run in stored_runs(contents.project):
        if len(points) >= _TREND_RUNS or (size > _TREND_BYTES and len(points) > 1):
            break
        try:
            if run.folder.name <= newest and run.header.whole:
                size += run.trials.path.stat().st_size
                points += _points(run)
        except (Refused, OSError):
            continue
    return points[::-1]


def gather(project: Project, name: str | None, *, reveal: bool = False) -> Report:
    """Loads the run that is named, alone, or else the latest result of each kind."""
    contents, present, seal = Report(project), Staleness(project), seal_of(project)
    if reveal:
        seal.lift()
    partial: dict[str, list[StoredRun]] = {}
    if name:
        run = find_run(project, name)
        contents.runs = {split: run for split in SPLITS if run.header.split in (split, "all")}
    else:
        contents.receipt = load_receipt(project)
        partial = choose_runs(contents, reveal)
        contents.fuzzed = load_report(project, FUZZ_FILE, FuzzSummary)
        contents.probes = load_report(project, probing.REPORT_FILE, ProbeReport)
        contents.mutation = load_report(project, mutation.REPORT_FILE, MutationReport)
        contents.evidence = load_report(project, REPORT_FILE, EvidenceReport)
    for part in _REPORTS if seal.is_active else ():
        if report := getattr(contents, part):
            screened = seal.hide_moved_cases(msgspec.to_builtins(report))
            setattr(contents, part, msgspec.convert(screened, type(report)))
    if not (contents.runs or any(getattr(contents, part) for part in _REPORTS)):
        raise Refused("there is nothing to report yet; start with `evalkit run` or `evalkit gate`")
    if reveal:
        _log_reveal(contents, present.suite)

    baseline, parts = load_baseline(project), []
    for run in {run.folder: run for run in contents.runs.values()}.values():
        splits = [split for split, own in contents.runs.items() if own.folder == run.folder]
        results = Scoreboard.of_stored(run).results(splits)
        results = results if reveal else sealed_results(results)
        if present.suite:
            header = replace(run.header, split="all" if len(splits) > 1 else splits[0])
            results = with_baseline(project, present.suite, header, results, baseline)
        parts.append(results)
    contents.results = joined(parts) if parts else None
    if contents.results:
        contents.later = later_results(contents.results, partial)
    contents.head = None if is_dirty(project, DECIDING_REPORTS) else git.head_commit(project.root)
    contents.stale = present.of(contents)
    contents.unsettled = [] if name else list(unsettled(contents, present))
    return contents


def _log_reveal(contents: Report, suite: Suite | None) -> None:
    run, project = contents.runs.get("holdout"), contents.project
    if run is None or not run.header.revealed:
        raise Refused("no holdout replies are stored; first `evalkit run --split holdout --reveal`")
    log.record_reveal(project, suite)


def _points(run: StoredRun) -> list[Point]:
    results, header = Scoreboard.of_stored(run).results(), run.header
    return [
        Point(run.name, header.started, header.commit, split, figures)
        for split, figures in results.splits.items()
        if not results.unfinished and figures.scored
    ]


class WrittenReport(Struct, frozen=True):
    """The file that a report was written to, its verdict, and the parts that are out of date."""

    file: str
    verdict: Colour
    stale: dict[str, str]
