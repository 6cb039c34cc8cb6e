"""The Python API: `evalkit.run` and `evalkit.load`, and the `Result` that they give."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

import msgspec
from msgspec.structs import replace

from evalkit.commands import Invocation
from evalkit.commands.run import FinishedRun
from evalkit.commands.run import run as run_cases
from evalkit.core.cases import SPLITS
from evalkit.core.errors import Problem, Refused
from evalkit.core.limits import MAX_K
from evalkit.core.results import TAPE_MODES, TapeMode
from evalkit.holdout.seal import seal_of
from evalkit.reporting.run import run_json
from evalkit.reporting.screen import visible
from evalkit.reporting.summary import describe_split
from evalkit.reporting.tables import COLUMNS, case_rows
from evalkit.runner.job import Options
from evalkit.store.runs import find_run, stored_runs
from evalkit.suite.config import Project, find_project, project_or_default
from evalkit.suite.selection import Selection

if TYPE_CHECKING:
    import pandas


PathName = str | os.PathLike[str]


class _Split(TypedDict):
    cases: int
    passed: int
    failed: int
    errored: int
    skipped: int
    pass_rate: float | None
    interval: list[float]
    pass_k: dict[str, float]


class _Failure(TypedDict):
    assertion: str
    verdict: Literal["fail", "error"]
    trial: int
    turn: int | None
    file: str
    line: int
    message: str
    invariant: NotRequired[str]


class _Case(TypedDict):
    id: str
    split: Literal["dev", "holdout"]
    verdict: Literal["pass", "fail", "error", "skip"]
    trials: list[Literal["pass", "fail", "error"]]
    failures: list[_Failure]
    tolerated: NotRequired[list[_Failure]]
    skip: NotRequired[str]


class _Usage(TypedDict):
    calls: int
    replayed: int
    cache_hits: int
    tokens: int
    cost: float | None
    unpriced: str | None
    latency_median: float | None
    latency_p95: float | None


@dataclass(frozen=True, repr=False, kw_only=True)
class Result:
    """One run. It is true only if it is green. `cases` leaves sealed holdout cases out."""

    verdict: Literal["green", "red", "inconclusive"]
    reasons: list[str]
    splits: dict[str, _Split]
    cases: list[_Case]
    run: str
    usage: _Usage = field(compare=False)
    _rows: list[dict[str, Any]]
    _figures: list[str] = field(compare=False)

    @property
    def ok(self) -> bool:
        return self.verdict == "green"

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return visible(f"<evalkit.Result {self.verdict}: {'; '.join(self._figures)}>")

    def to_pandas(self) -> "pandas.DataFrame":
        """Returns a data frame with one row for each case."""
        try:
            import pandas
        except ModuleNotFoundError as error:
            message = "to_pandas() needs pandas; install it with `pip install pandas`"
            raise ModuleNotFoundError(message, name=error.name) from None
        return pandas.DataFrame(self._rows, columns=list(COLUMNS)).astype({"line": "Int64"})


def result_of(finished: FinishedRun) -> Result:
    run, results = finished.stored, seal_of(finished.project).hide_in(finished.results)
    data = msgspec.json.decode(msgspec.json.encode(run_json(replace(finished, results=results))))
    figures = [f"{name} {describe_split(split)}" for name, split in results.splits.items()]
    return Result(
        verdict=results.colour,
        reasons=data["reasons"],
        splits=data["splits"],
        cases=data["cases"],
        run=str(run.folder),
        usage=data["usage"],
        _rows=list(case_rows(results)),
        _figures=figures + results.reasons,
    )


def run(
    agent: Callable[..., Any] | None = None,
    cases: PathName | None = None,
    *,
    project: PathName | None = None,
    split: Literal["dev", "holdout", "all"] = "dev",
    tags: Sequence[str] = (),
    k: int | None = None,
    adapter: str | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    reveal: bool = False,
    tape: TapeMode | None = None,
) -> Result:
    """Run the cases against `agent`, or else against the configured adapter, and store the run.

    `cases` is a file or folder of cases. `project` is the folder in which the search for the
    configuration starts. The others are the flags of `evalkit run`. Raises `Refused`.
    """
    _check_arguments(agent, adapter, split, k, max_calls, max_cost, reveal)
    if tape not in (None, *TAPE_MODES):
        raise Refused(f"tape must be one of {', '.join(TAPE_MODES)}, but is {tape!r}")
    path = None if cases is None else Path(cases).resolve()
    home, targets = _with_cases(_project_of(project, path), path)
    chosen_tags = (tags,) if isinstance(tags, str) else tuple(tags)
    selection = Selection(split, targets, chosen_tags, k=k, reveal=reveal)
    options = Options(adapter=adapter, max_calls=max_calls, max_cost=max_cost, tape=tape)
    with ExitStack() as stack:
        if agent is not None and split != "dev" and not reveal:  # it might print what holdout holds
            void = stack.enter_context(open(os.devnull, "w", encoding="utf-8"))
            stack.enter_context(redirect_stdout(void))
            stack.enter_context(redirect_stderr(void))
        finished = run_cases(Invocation(home, options), selection, agent=agent)
    if finished.interrupt:
        raise finished.interrupt
    return result_of(finished)


def load(
    run: PathName | None = None, *, project: PathName | None = None, reveal: bool = False
) -> Result:
    """Open a stored run by its folder or id, or else the newest. Raises `Refused`.

    Holdout is sealed, unless the run was revealed and `reveal` is given, which is logged.
    """
    folder = Path(run) if run is not None and Path(run).is_dir() else None
    home = _project_of(project, folder)
    stored = next(stored_runs(home), None) if run is None else find_run(home, os.fspath(run))
    if stored is None:
        raise Refused(f"there is no stored run under {home.reports} yet")
    from evalkit.commands.report import gather

    results = gather(home, str(stored.folder), reveal=reveal).results
    assert results is not None
    return result_of(FinishedRun(home, stored, results))


def _check_arguments(
    agent: object,
    adapter: str | None,
    split: str,
    k: object,
    max_calls: object,
    max_cost: Any,
    reveal: bool,
) -> None:
    faults = {
        f"agent must be a function or class, but is {agent!r:.80}": (
            agent is not None and not callable(agent)
        ),
        "give an agent or an adapter, but not both": agent is not None and adapter is not None,
        f"k must be a whole number from 1 to {MAX_K:,}, but is {k!r}": (
            k is not None and not (type(k) is int and 1 <= k <= MAX_K)
        ),
        f"max_calls must be a whole number of 0 or more, but is {max_calls!r}": (
            max_calls is not None and not (type(max_calls) is int and max_calls >= 0)
        ),
        f"max_cost must be US dollars, 0 or more, but is {max_cost!r}": (
            max_cost is not None and not (type(max_cost) in (int, float) and max_cost >= 0)
        ),
        f'split must be "dev", "holdout" or "all", but is {split!r}': split not in (*SPLITS, "all"),
        'reveal concerns holdout cases; add split="holdout" or "all"': reveal and split == "dev",
    }
    if problems := [Problem(None, None, message) for message, holds in faults.items() if holds]:
        raise Refused(problems)


def _project_of(named: PathName | None, near: Path | None) -> Project:
    """Finds the project. With no settings, the folder is the root and all is as by default."""
    start = Path(named or ".")
    if near and not near.exists():
        raise Refused(f"{near} does not exist")
    if near and named is None and (found := find_project(near if near.is_dir() else near.parent)):
        return found
    return find_project(start) or dataclasses.replace(
        project_or_default(start), root=start.resolve()
    )


def _with_cases(project: Project, path: Path | None) -> tuple[Project, tuple[str, ...]]:
    """Applies `cases`: a path among the project's selects some, and any other replaces them."""
    own = (project.root / project.config.cases).resolve()
    if path is None or path == own:
        return project, ()
    if path.is_relative_to(own):
        return project, (str(path),)
    name = project.name_of(path)
    if "holdout" in name.lower().split("/"):  # seen from inside, they would pass for dev cases
        raise Refused(f'{name} is holdout; name the folder above it, and add split="holdout"')
    return dataclasses.replace(project, config=replace(project.config, cases=name)), ()
