"""What an agent's process starts with: its variables, the way to the tap, and placeholder keys."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from evalkit.adapters.base import Context, Conversation, Settings
from evalkit.adapters.python.imports import remove_doubtful
from evalkit.core.trials import Provider
from evalkit.core.wording import show
from evalkit.suite.files import TOOL_FOLDERS, is_dependency_folder
from evalkit.syntax.urls import is_web_address
from evalkit.system.processes import Program
from evalkit.tapes.modes import PLACEHOLDER_KEY

if TYPE_CHECKING:
    from evalkit.adapters.base import TapListener


STARTUP = str(Path(__file__).parent / "python" / "startup")

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


def agent_variables(
    context: Context, own: Mapping[str, str] = {}, listener: "TapListener | None" = None
) -> dict[str, str]:
    """Returns what is added to evalkit's own environment. `own` is the adapter's `env`."""
    root = str(context.root)
    added = {"PWD": root, **own, **context.variant.env, "EVALKIT_PROJECT_ROOT": root}
    for listeners in (context.tap, context.proxy):
        if listeners and listener:
            added |= listeners.variables(listener.port)
    inherited = added.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    return added | {"PYTHONPATH": os.pathsep.join(filter(None, [STARTUP, inherited]))}


class AgentProgram(Program):
    """A `command` or a server, with its own port on the tap if there is one."""

    def __init__(
        self,
        command: Sequence[str],
        context: Context,
        own: Mapping[str, str],
        *,
        one_stream: bool = False,
    ) -> None:
        self._listener = context.listen()
        try:
            env = agent_variables(context, own, self._listener)
            folder = context.workspace or context.root
            if context.workspace:
                env |= {"PWD": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
                if "-m" in command:  # Python would look for the agent's module in the workspace
                    env["PYTHONPATH"] += f"{os.pathsep}{context.root}"
                command = [_from_root(word, context.root) for word in command]
            super().__init__(command, folder, env, context.sandbox, one_stream=one_stream)
        except BaseException:
            self._close_listener()
            raise

    def hold(self, conversation: Conversation, *, once_read: bool = False) -> None:
        """Counts its requests as this conversation's, from now or once it has read its input."""
        if self._listener:
            self._listener.is_starting = lambda: (
                once_read and not self.replies and self.left_input_unread()
            )
            self._listener.conversation = conversation.id

    def reap(self) -> int | None:
        status = super().reap()
        self._close_listener()
        return status

    def _close_listener(self) -> None:
        if self._listener:
            self._listener.close()


def _from_root(word: str, root: Path) -> str:
    """Returns a word of a command, as a whole path if it names one of the project's files."""
    return str(root / word) if os.path.isfile(root / word) else word


def remove_doubtful_bytecode(context: Context) -> None:
    """Removes bytecode that may be stale, for a Python that skips our sitecustomize.py."""
    for parent, folders, _ in os.walk(context.root):
        if "__pycache__" in folders:
            with suppress(OSError):
                remove_doubtful(os.path.join(parent, "__pycache__"))
        folders[:] = [
            name
            for name in folders
            if name not in TOOL_FOLDERS and not is_dependency_folder(Path(parent, name))
        ]


def without_keys(kind: object, table: Mapping[str, Any]) -> dict[str, Any]:
    """Returns an adapter's table with a placeholder for each model key that is not set."""
    settings = dict(table)
    if kind in ("openai", "anthropic") and _is_missing(table.get("api_key", "")):
        settings["api_key"] = PLACEHOLDER_KEY
    if table.get("tap", kind == "cli") is not False and isinstance(env := table.get("env"), dict):
        missing = [name for name in env if name.endswith("API_KEY") and _is_missing(env[name])]
        settings["env"] = env | dict.fromkeys(missing, PLACEHOLDER_KEY)
    return settings


def _is_missing(value: object) -> bool:
    return value == "" or any(not os.environ.get(name) for name in VARIABLE.findall(str(value)))


class TapSettings(Struct, frozen=True, kw_only=True):
    """The `tap` table. `env` lists further variables that hold a model's address."""

    openai: str | None = None
    anthropic: str | None = None
    gemini: str | None = None
    stubs: bool = False
    ignore: list[str] = []
    actors: dict[str, str] = {}
    """Maps each actor's name to a phrase from its instructions."""
    env: list[str] | dict[str, Provider] = []

    @property
    def upstreams(self) -> dict[Provider, str]:
        named: dict[Provider, str | None]
        named = {"openai": self.openai, "anthropic": self.anthropic, "gemini": self.gemini}
        return {provider: url for provider, url in named.items() if url is not None}


class TappableSettings(Settings, frozen=True, kw_only=True):
    """The settings of adapters that start the agent, and so can tell it where its model is."""

    tap: bool | TapSettings = False

    def faults(self) -> list[tuple[str, str]]:
        if not isinstance(self.tap, TapSettings):
            return []
        from evalkit.tapes.matching import ignore_faults

        found = [
            f"tap.{provider} is {show(url)}, but must be http://HOST/PATH or https://HOST/PATH"
            for provider, url in self.tap.upstreams.items()
            if "${" not in url and not is_web_address(url)
        ] + [
            f"tap.env lists names of variables, and {show(name)} cannot be one"
            for name in self.tap.env
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        ]
        found += [
            f"tap.actors.{name} is empty; give a phrase from that actor's instructions"
            for name, phrase in self.tap.actors.items()
            if not phrase.strip()
        ]
        return [("tap", message) for message in found + ignore_faults(self.tap.ignore)]


def tap_of(settings: Settings) -> TapSettings | None:
    if not isinstance(settings, TappableSettings) or settings.tap is False:
        return None
    return TapSettings() if settings.tap is True else settings.tap
