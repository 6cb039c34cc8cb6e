"""Finds the project and reads its configuration."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct, field

from evalkit.model.case import DecimalMark
from evalkit.model.errors import Problem, Refused
from evalkit.model.limits import MAX_K
from evalkit.suite.settings import SettingsFile
from evalkit.syntax.text_files import read_text
from evalkit.system import git

if TYPE_CHECKING:
    from evalkit.model.confirmation import Rule

Rate = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Positive = Annotated[int, Meta(ge=1)]
Text = Annotated[str, Meta(min_length=1)]
Folder = Annotated[str, Meta(min_length=1, max_length=255)]
Command = Annotated[list[str], Meta(min_length=1)]


class PassRates(Struct, frozen=True):
    dev: Rate = 1.0
    holdout: Rate = 1.0


class ProofSettings(Struct, frozen=True):
    confirm: Annotated[int, Meta(ge=1, le=100)] = 3
    alpha: Annotated[float, Meta(ge=1e-6, le=0.5)] = 0.01
    thorough: bool = False

    @property
    def rule(self) -> "Rule":
        from evalkit.model.confirmation import THOROUGH, USUAL, Rule

        return Rule(self.alpha, THOROUGH if self.thorough else USUAL)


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
    evidence: EvidenceSettings = EvidenceSettings()
    baseline: BaselineSettings = BaselineSettings()
    gate: GateSettings = GateSettings()


@dataclass(frozen=True)
class Project:
    root: Path
    config: Config
    file: SettingsFile

    @property
    def reports(self) -> Path:
        return self.root / self.config.reports

    def name_of(self, path: Path) -> str:
        """How a path is shown and stored: from the root, where it lies inside."""
        inside = path.is_relative_to(self.root)
        return (path.relative_to(self.root) if inside else path).as_posix()


def find_project(start: Path) -> Project | None:
    """The nearest configured folder, from `start` upward."""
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
    """With no configuration, the root is git's top level, or else the folder itself."""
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
