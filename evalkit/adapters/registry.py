"""Chooses an adapter from the configuration, checks its settings and starts it."""

import builtins
import functools
import os
from importlib import import_module
from typing import Any, Literal

import msgspec
from msgspec import Struct

from evalkit.adapters.base import Adapter, CannotStart, Context, Settings
from evalkit.adapters.environment import VARIABLE, without_keys
from evalkit.adapters.replies import REPLY_KEYS
from evalkit.assertions.registry import faults
from evalkit.core import secrets
from evalkit.core.errors import Problem, Refused
from evalkit.core.wording import show, unknown
from evalkit.suite.config import Project, SettingsFile, describe_invalid
from evalkit.syntax.toml import Key
from evalkit.system.sandbox import Sandbox

BUILT_IN = {
    "python": "evalkit.adapters.python.adapter:PythonAdapter",
    "command": "evalkit.adapters.command:CommandAdapter",
    "cli": "evalkit.adapters.cli:CliAdapter",
    "replay": "evalkit.adapters.replay:ReplayAdapter",
    "http": "evalkit.adapters.http.adapter:HttpAdapter",
    "openai": "evalkit.adapters.models:OpenAIAdapter",
    "anthropic": "evalkit.adapters.models:AnthropicAdapter",
}
ENTRY_POINT = "evalkit.adapters"
_INTERNAL = {
    "decoy": "evalkit.adapters.decoy:DecoyAdapter",
    "log": "evalkit.adapters.replay:LogAdapter",
}


class AdapterSpec(Struct, frozen=True, dict=True):
    """An adapter as it is configured. Its `table` still holds each `${NAME}` as written.

    Only the table travels to other processes, so each reads secrets from its own environment.
    With `is_keyless`, the model is replayed, and a placeholder stands in for a missing key.
    """

    name: str
    type: str
    table: dict[str, Any] = {}
    file: SettingsFile | None = None
    is_keyless: bool = False

    @functools.cached_property
    def kind(self) -> builtins.type[Adapter]:
        return adapter_class(self.type)

    @functools.cached_property
    def settings(self) -> Any:
        """Returns the settings, of the adapter's own type, with each `${NAME}` replaced."""
        secrets.register_environment()
        unset: list[str] = []
        written = without_keys(self.type, self.table) if self.is_keyless else self.table
        table = _expand(written, unset)
        if unset:
            raise Refused(self.problem(_unset(name)) for name in unset)
        try:
            return msgspec.convert(table, self.kind.settings_type)
        except msgspec.ValidationError as error:
            cause = f"a variable's value does not suit its setting ({describe_invalid(error)})"
            raise Refused([self.cannot_start(f"{cause}; check its export")]) from None

    @property
    def has_tap(self) -> bool:
        return self.table.get("tap", self.type == "cli") is not False

    @property
    def is_hosted(self) -> bool:
        return self.type == "http" and not self.table.get("start")

    def sandbox(self, root: str, folder: str) -> Sandbox | None:
        """Returns the sandbox in which the agent may write to `folder`, unless it is off."""
        prefix = "tool.evalkit." if self.file and self.file.name == "pyproject.toml" else ""
        table = f"{prefix}adapters.{self.name}.sandbox"
        return Sandbox.of(self.settings.sandbox, root, folder, table)

    @property
    def can_be_taped(self) -> bool:
        return self.has_tap or self.kind.is_model

    def problem(self, message: str) -> Problem:
        """Returns a problem at the adapter's line in the settings."""
        key = ("adapters", self.name)
        return self.file.problem(key, message) if self.file else Problem(None, None, message)

    def cannot_start(self, cause: object) -> Problem:
        return self.problem(secrets.hide(f"adapter {self.name} cannot start: {cause}"))


NO_AGENT = AdapterSpec("none", "decoy")
"""Stands for the agent in work that needs none, such as mutation against a test command."""


def choose_adapter(
    project: Project, name: str | None = None, is_keyless: bool = False
) -> AdapterSpec:
    """Returns the adapter named, or the configured one, once all adapters' settings are valid."""
    config = project.config
    if not config.adapters:
        example = '[adapters.local] with type = "python" and target = "module:function"'
        raise Refused([project.file.problem((), f"no adapter is configured; add {example}")])
    chosen = name or config.adapter
    agents = [
        each
        for each, table in config.adapters.items()
        if each not in (config.judge, config.user)
        and (is_live(table.get("type")) or "path" in table)
    ] or list(config.adapters)
    if chosen is None and len(agents) > 1:
        message = f"choose among the adapters {', '.join(agents)}"
        advice = "with --adapter or the setting `adapter`"
        raise Refused([project.file.problem(("adapters",), f"{message} {advice}")])
    chosen = chosen or agents[0]
    if chosen not in config.adapters:
        message = unknown("adapter", chosen, config.adapters)
        raise Refused(message if name else [project.file.problem(("adapter",), message)])
    problems = [
        problem
        for other in config.adapters
        for problem in adapter_problems(
            project, other, in_use=other == chosen, is_keyless=is_keyless
        )
    ]
    for role, helper in (("judge", config.judge), ("user", config.user)):
        if helper is not None and helper not in config.adapters:
            problems.append(project.file.problem((role,), unknown("adapter", helper, agents)))
    if problems:
        raise Refused(problems)
    table = dict(config.adapters[chosen])
    return AdapterSpec(chosen, table.pop("type"), table, project.file, is_keyless)


def choose_model(
    project: Project, role: Literal["judge", "user"], is_keyless: bool = False
) -> AdapterSpec:
    spec = choose_adapter(project, getattr(project.config, role), is_keyless)
    if not spec.kind.is_model:
        message = f"the {role} must be a model adapter, and {spec.name} is of type {spec.type}"
        raise Refused([project.file.problem((role,), message)])
    return spec


def adapter_problems(
    project: Project, name: str, *, in_use: bool, is_keyless: bool = False
) -> list[Problem]:
    """Lists what is wrong with an adapter's table. One not `in_use` may name unset variables."""
    key: Key = ("adapters", name)
    table = dict(project.config.adapters[name])
    kind = table.pop("type", None)
    if not isinstance(kind, str):
        message = f"adapter {name} needs a type: one of {', '.join(BUILT_IN)}"
        return [project.file.problem(key, message)]
    if kind not in BUILT_IN and kind not in _plugins():
        message = unknown("adapter type", kind, BUILT_IN | _plugins())
        return [project.file.problem((*key, "type"), message)]
    problems = []
    if in_use:
        for setting, value in (without_keys(kind, table) if is_keyless else table).items():
            unset: list[str] = []
            _expand(value, unset)
            problems += [project.file.problem((*key, setting), _unset(each)) for each in unset]
    try:
        shape = adapter_class(kind)
    except CannotStart as error:
        return [project.file.problem((*key, "type"), str(error))]
    if settings := project.file.decode(table, shape.settings_type, key, problems):
        problems += [
            project.file.problem((*key, *place), message)
            for place, message in _pattern_faults(settings, (*REPLY_KEYS, *shape.mappable))
        ]
    return problems


def adapter_class(kind: str) -> type[Adapter]:
    if own := (BUILT_IN | _INTERNAL).get(kind):
        found: type[Adapter] = _resolve(own)
        return found
    try:
        found = _resolve(_plugins()[kind])
    except Exception as error:
        raise CannotStart(
            f"the package that adds the type {kind} fails to load: {error!r}"
        ) from None
    if not (isinstance(found, type) and issubclass(found, Adapter)):
        raise CannotStart(f"{_plugins()[kind]} is not a subclass of evalkit.adapters.base.Adapter")
    return found


def is_live(kind: object) -> bool:
    """Says whether this type of adapter can answer a new input. Another package's always can."""
    is_own = isinstance(kind, str) and kind in BUILT_IN | _INTERNAL
    return not is_own or adapter_class(str(kind)).is_live


def _resolve(name: str) -> Any:
    module, _, attribute = name.partition(":")
    return getattr(import_module(module.strip()), attribute.strip())


@functools.cache
def _plugins() -> dict[str, str]:
    """Lists the types that other packages add. It is slow, so built-in types never ask."""
    from importlib.metadata import entry_points

    return {e.name: e.value for e in entry_points(group=ENTRY_POINT) if e.name not in _INTERNAL}


def start_adapter(spec: AdapterSpec, context: Context) -> Adapter:
    shape, settings = spec.kind, spec.settings
    if spec.type in BUILT_IN | _INTERNAL:
        return shape(settings, context)
    from evalkit.adapters.plugins import GuardedAdapter

    return GuardedAdapter(shape, settings, context)


def _expand(value: Any, unset: list[str]) -> Any:
    if isinstance(value, list):
        return [_expand(item, unset) for item in value]
    if isinstance(value, dict):
        return {key: _expand(item, unset) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    for name in VARIABLE.findall(value):
        if name in os.environ:
            secrets.register(name, os.environ[name])
        else:
            unset.append(name)
    return VARIABLE.sub(lambda found: os.environ.get(found[1], ""), value)


def _unset(name: str) -> str:
    return f"the environment variable {name} is not set; export it, or change ${{{name}}}"


def _pattern_faults(settings: Settings, mappable: tuple[str, ...]) -> list[tuple[Key, str]]:
    found: list[tuple[Key, str]] = [((name,), message) for name, message in settings.faults()]
    for name, pattern in (("error_when", settings.error_when), ("ok_when", settings.ok_when)):
        problems = [] if pattern is None else faults("require_text", {"regex": pattern})
        found += [((name,), f"{name}: {fault}") for fault in problems]
    for name, expression in settings.map.items():
        import jmespath

        if name not in mappable:
            found.append((("map", name), unknown("field", name, mappable)))
        try:
            jmespath.compile(expression)
        except jmespath.exceptions.JMESPathError as error:
            cause = str(error).splitlines()[0]
            found.append(
                (("map", name), f"map.{name}: {show(expression)} is not JMESPath: {cause}")
            )
    return found
