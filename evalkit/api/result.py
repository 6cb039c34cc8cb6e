"""What `run` and `load` give: plain data, under the keys that `evalkit run --json` has."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

import msgspec

from evalkit.model.results import Results
from evalkit.reporting.json.run import run_json
from evalkit.reporting.rows import COLUMNS, case_rows
from evalkit.reporting.summary import describe_split
from evalkit.reporting.terminal.screen import visible
from evalkit.store.stored_runs import StoredRun

if TYPE_CHECKING:
    import pandas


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
        """One row for each case."""
        try:
            import pandas
        except ModuleNotFoundError as error:
            message = "to_pandas() needs pandas; install it with `pip install pandas`"
            raise ModuleNotFoundError(message, name=error.name) from None
        return pandas.DataFrame(self._rows, columns=list(COLUMNS)).astype({"line": "Int64"})


def result_of(run: StoredRun, results: Results) -> Result:
    data = msgspec.json.decode(msgspec.json.encode(run_json(run, results)))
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
