"""Finds the project, and reads its TOML settings into typed values with a line for each problem."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, cast, get_args

import msgspec
from msgspec import Meta, Struct, field

from evalkit.core.cases import DecimalMark
from evalkit.core.errors import Problem, Refused
from evalkit.core.limits import MAX_DEPTH, MAX_K
from evalkit.core.wording import show, unknown
from evalkit.syntax.nodes import TOO_DEEP
from evalkit.syntax.text_files import read_text
from evalkit.syntax.toml import Key, key_lines, read_toml
from evalkit.system import git

if TYPE_CHECKING:
    from evalkit.core.confirmation import ConfirmationRule


S = TypeVar("S", bound=Struct)


Rate = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Positive = Annotated[int, Meta(ge=1)]
Text = Annotated[str, Meta(min_length=1)]
Folder = Annotated[str, Meta(min_length=1, max_length=255)]
Command = Annotated[list[str], Meta(min_length=1)]
T = TypeVar("T")


class SettingsFile:
    """A TOML file whose settings stand under `prefix`."""

    def __init__(self, name: str, text: str, prefix: Key = ()) -> None:
        self.name, self.text, self.prefix = name, text, prefix

    def parse(self) -> Any:
        """Returns the table under the prefix, or None if the file has none."""
        table: Any = read_toml(self.text, self.name)
        for part in self.prefix:
            table = table.get(part) if isinstance(table, dict) else None
        if problems := [self.problem(key, fault) for key, fault in _unusable(table, ())]:
            raise Refused(problems)
        return table

    def line(self, key: Key) -> int:
        """Returns the line of a key, or of the nearest table around it."""
        full = self.prefix + key
        enclosing = (full[:size] for size in range(len(full), 0, -1))
        return next((self._lines[part][0] for part in enclosing if part in self._lines), 1)

    def problem(self, key: Key, message: str) -> Problem:
        return Problem(self.name, self.line(key), message)

    def table(self, name: str) -> str:
        """Returns a table's name as it is written in this file."""
        return _dotted((*self.prefix, name))

    def decode(self, table: Any, shape: type[S], key: Key, problems: list[Problem]) -> S | None:
        """Builds `shape` from `table`, or adds all that is wrong with it to `problems`."""
        if not isinstance(table, dict):
            problems.append(self.problem(key, f"{_dotted(key)} is {show(table)}, not a table"))
            return None
        known_problems = len(problems)
        fields = {field.encode_name: field for field in msgspec.structs.fields(shape)}
        values = {}
        for name, value in table.items():
            if name not in fields:
                problems.append(self.problem((*key, name), unknown("setting", name, fields)))
                continue
            field = fields[name]
            # A setting such as `tap` may be a table or a plain value.
            kinds = get_args(field.type) if isinstance(field.type, UnionType) else ()
            kinds = kinds if kinds and isinstance(value, dict) else (field.type,)
            if inner := [
                each for each in kinds if isinstance(each, type) and issubclass(each, Struct)
            ]:
                values[field.name] = self.decode(value, inner[0], (*key, name), problems)
                continue
            try:
                values[field.name] = msgspec.convert(value, field.type)
            except msgspec.ValidationError as error:
                message = f"{_dotted((*key, name))} is {show(value)}: {describe_invalid(error)}"
                problems.append(self.problem((*key, name), message))
        problems.extend(
            self.problem(key, f"{_dotted(key)} needs the setting {show(name)}")
            for name, field in fields.items()
            if field.required and name not in table
        )
        return shape(**values) if len(problems) == known_problems else None

    @cached_property
    def _lines(self) -> dict[Key, tuple[int, int]]:
        return key_lines(self.text)


def _unusable(value: Any, key: Key) -> Iterator[tuple[Key, str]]:
    """Yields the values that TOML allows but no setting can hold, each with its fault."""
    if len(key) > MAX_DEPTH:
        yield key, TOO_DEEP
    elif isinstance(value, str) and "\0" in value:
        yield key, f"{_dotted(key)} holds a NUL character; remove it"
    elif isinstance(value, int) and value.bit_length() > 64:
        yield key, f"{_dotted(key)} is a number too long for TOML"
    elif isinstance(value, dict | list):
        for part, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _unusable(item, (*key, part))


def _dotted(key: Key) -> str:
    return ".".join(map(str, key)) or "the configuration"


def describe_invalid(error: msgspec.ValidationError) -> str:
    """Puts a validation error into the words of the manual."""
    text = str(error).replace(" | null", "").replace("`", "")
    for jargon, word in (("array", "a list"), ("object", "a table"), ("str", "text")):
        text = re.sub(rf"\b{jargon}\b", word, text)
    return text[0].lower() + text[1:]


class PassRates(Struct, frozen=True):
    dev: Rate = 1.0
    holdout: Rate = 1.0


class ProofSettings(Struct, frozen=True):
    confirm: Annotated[int, Meta(ge=1, le=100)] = 3
    alpha: Annotated[float, Meta(ge=1e-6, le=0.5)] = 0.01
    thorough: bool = False

    @property
    def rule(self) -> "ConfirmationRule":
        from evalkit.core.confirmation import THOROUGH, USUAL, ConfirmationRule

        return ConfirmationRule(self.alpha, THOROUGH if self.thorough else USUAL)


class MutationSettings(Struct, frozen=True):
    min_score: Rate = 0.0
    sample: Positive | None = None
    seed: int = 0
    max_calls: Annotated[int, Meta(ge=0)] | None = None
    since: Text | None = None
    against: Annotated[list[Text], Meta(min_length=1)] = field(default_factory=lambda: ["cases"])

    @property
    def has_cases(self) -> bool:
        return "cases" in self.against


class FuzzSettings(Struct, frozen=True):
    skip_tools: dict[str, Text] = {}


class EvidenceSettings(Struct, frozen=True):
    docs: Annotated[list[Text], Meta(min_length=1)] | None = None
    repos: dict[str, Text] = {}
    paths: Literal["endings", "full"] = "endings"
    required: bool = True


class BaselineSettings(Struct, frozen=True):
    rule: Literal["case", "significant", "confirmed"] = "case"
    alpha: Annotated[float, Meta(gt=0, lt=1)] = 0.05


class GateSettings(Struct, frozen=True):
    proof: Literal["witnessed", "tampered"] = "witnessed"
    tape: Literal["off", "replay"] = "off"
    base: Text | None = None
    skip: dict[str, str] = {}
    check: list[dict[str, Any]] = []


class Config(Struct, frozen=True):
    cases: Folder = "cases"
    probes: Folder = "probes"
    reports: Folder = "reports"
    k: Annotated[int, Meta(ge=1, le=MAX_K)] = 1
    concurrency: Positive = 8
    keep_runs: Positive = 50
    timeout: Seconds = 60.0
    min_pass_rate: PassRates = PassRates()
    max_error_rate: Rate = 0.0
    adapter: Text | None = None
    judge: Text | None = None
    user: Text | None = None
    sources: list[Text] = []
    actions: list[Text] | None = None
    decimal_mark: DecimalMark = "."
    columns: dict[str, str] = {}
    adapters: dict[str, dict[str, Any]] = {}
    build: Command | None = None
    build_timeout: Seconds = 600.0
    exclude: list[Text] = []
    always_copy: list[Text] = []
    coverage: dict[str, Annotated[list[Any], Meta(min_length=1)]] = {}
    proof: ProofSettings = ProofSettings()
    mutation: MutationSettings = MutationSettings()
    fuzz: FuzzSettings = FuzzSettings()
    evidence: EvidenceSettings = EvidenceSettings()
    baseline: BaselineSettings = BaselineSettings()
    gate: GateSettings = GateSettings()


@dataclass(frozen=True)
class Project:
    """A folder with evalkit's settings."""

    root: Path
    config: Config
    file: SettingsFile
    _computed: dict[object, Any] = dataclasses.field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def once(self, compute: "Callable[[Project], T]") -> T:
        """Returns what the function makes of this project, and calls it only the first time."""
        if compute not in self._computed:
            self._computed[compute] = compute(self)
        return cast(T, self._computed[compute])

    @property
    def reports(self) -> Path:
        return self.root / self.config.reports

    def name_of(self, path: Path) -> str:
        """Returns a path as it is shown and stored: from the root, if it lies inside."""
        inside = path.is_relative_to(self.root)
        return (path.relative_to(self.root) if inside else path).as_posix()


def find_project(start: Path) -> Project | None:
    """Returns the nearest folder, from `start` upward, that has evalkit's settings."""
    if not start.is_dir():
        raise Refused(f"{start} is not a folder")
    start = start.resolve()
    for folder in (start, *start.parents):
        found = [
            (file, table) for file in _settings_files(folder) if (table := file.parse()) is not None
        ]
        if len(found) > 1:
            message = "evalkit.toml configures this folder too; keep the settings in one place"
            raise Refused([found[1][0].problem((), message)])
        if found:
            file, table = found[0]
            problems: list[Problem] = []
            config = file.decode(table, Config, (), problems)
            if config is None:
                raise Refused(problems)
            return Project(folder, config, file)
    return None


def load_project(start: Path) -> Project:
    if project := find_project(start):
        return project
    raise Refused(
        f"no evalkit.toml, and no pyproject.toml with [tool.evalkit], in {start.resolve()} "
        "or above it; create one, or name the project's folder with -C"
    )


def project_or_default(start: Path) -> Project:
    """Returns the project or, with no settings, a default one at git's top level."""
    if project := find_project(start):
        return project
    top = git.ask(start, "rev-parse", "--show-toplevel")
    return Project(Path(top or start).resolve(), Config(), SettingsFile("evalkit.toml", ""))


def _settings_files(folder: Path) -> list[SettingsFile]:
    files = []
    if (own := folder / "evalkit.toml").is_file():
        files.append(SettingsFile(own.name, read_text(own, own.name)))
    # A pyproject.toml that never mentions evalkit is not ours to judge.
    if (shared := folder / "pyproject.toml").is_file() and b"evalkit" in shared.read_bytes():
        files.append(SettingsFile(shared.name, read_text(shared, shared.name), ("tool", "evalkit")))
    return files
