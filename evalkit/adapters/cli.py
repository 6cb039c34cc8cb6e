"""The `cli` adapter: a coding agent's own program, run as a file under presets/ describes."""

import dataclasses
import functools
import json
import os
import re
import shlex
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import force_setattr, replace

from evalkit.adapters.base import Adapter, CannotStart, Context, Conversation, Session
from evalkit.adapters.environment import AgentProgram, TappableSettings, TapSettings
from evalkit.adapters.replies import pick
from evalkit.core.errors import AgentError, AgentTimeout
from evalkit.core.wording import show, unknown
from evalkit.system.processes import Deadline

_PRESETS = Path(__file__).parent / "presets"
_INSTALLED_SKILL = re.compile(r"(?<!\w)\.\w[\w/]*/skills/([\w.-]+)")
_SHELL = re.compile(r"\S*\b(?:ba|z|da)?sh -l?c ")


class Preset(Struct, frozen=True, forbid_unknown_fields=True):
    """How to run one program. docs/coding-agents.md explains the fields."""

    program: str
    package: str
    run: str
    skills: str
    read: dict[str, str]
    needs: list[str] = []
    exit_code: str = "(?!)"
    error_when: str | None = None
    ignore: list[str] = []
    env: dict[str, str] = {}
    files: dict[str, str] = {}


@functools.cache
def presets() -> dict[str, Preset]:
    files = sorted(_PRESETS.glob("*.toml"))
    return {file.stem: msgspec.toml.decode(file.read_bytes(), type=Preset) for file in files}


class CliSettings(TappableSettings, frozen=True, kw_only=True):
    agent: str
    model: str = ""
    skills: list[str] = msgspec.field(default_factory=list)
    args: list[str] = msgspec.field(default_factory=list)
    env: dict[str, str] = msgspec.field(default_factory=dict)
    tap: bool | TapSettings = True

    def __post_init__(self) -> None:
        if self.tap and (preset := presets().get(self.agent)):
            tap = TapSettings() if self.tap is True else self.tap
            force_setattr(self, "tap", replace(tap, ignore=[*tap.ignore, *preset.ignore]))
            force_setattr(self, "error_when", self.error_when or preset.error_when)

    def faults(self) -> list[tuple[str, str]]:
        found = super().faults()
        if self.agent not in presets():
            found.append(("agent", unknown("agent", self.agent, presets())))
        elif not self.model and "${MODEL:+" not in presets()[self.agent].run:
            found.append(("agent", f"{self.agent} has no default model; set `model`"))
        if not self.tap:
            found.append(("tap", "a coding agent reaches its model through the tap; drop `tap`"))
        if len({Path(each).name for each in self.skills}) < len(self.skills):
            found.append(("skills", "two skills have folders of the same name; rename one"))
        return found


class CliAdapter(Adapter):
    settings_type = CliSettings

    def __init__(self, settings: CliSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.preset = preset = presets()[settings.agent]
        self.running: set[AgentProgram] = set()
        if not shutil.which(preset.program, path=settings.env.get("PATH")):
            raise CannotStart(f"{preset.program} is not on PATH; `npm install -g {preset.package}`")
        for name in preset.needs:
            if not shutil.which(name, path=settings.env.get("PATH")):
                raise CannotStart(f"{preset.program} needs the program {name} on PATH; install it")
        for skill in settings.skills:
            if not (context.root / skill / "SKILL.md").is_file():
                raise CannotStart(f"skills lists {show(skill)}, which is no folder with a SKILL.md")

    def open(self, conversation: Conversation) -> Session:
        return _CliSession(self, conversation)

    def close(self) -> None:
        for program in list(self.running):
            program.kill()


class _CliSession(Session):
    """One conversation, with a home of its own. Each turn starts the program again."""

    def __init__(self, adapter: CliAdapter, conversation: Conversation) -> None:
        self.adapter, self.conversation, self.preset = adapter, conversation, adapter.preset
        self.session = ""
        self.scratch = tempfile.TemporaryDirectory(prefix="evalkit-", ignore_cleanup_errors=True)
        self.home = Path(self.scratch.name)
        for folder in ("tmp", "work", self.preset.skills):
            (self.home / folder).mkdir(parents=True)
        for name, text in self.preset.files.items():
            (self.home / name).write_text(text)
        for skill in (adapter.context.root / each for each in adapter.settings.skills):
            try:
                installed = self.home / self.preset.skills / skill.resolve().name
                shutil.copytree(skill, installed)
                shutil.rmtree(installed / "evals", ignore_errors=True)  # it holds the answers
            except OSError as error:
                raise CannotStart(f"cannot install the skill {skill.name}: {error}") from None

    def send(self, input: Any) -> dict[str, Any]:
        program = self._start()
        self.adapter.running.add(program)
        try:
            program.hold(self.conversation)
            deadline = Deadline(self.adapter.context.timeout)
            text = input if isinstance(input, str) else json.dumps(input, ensure_ascii=False)
            program.send(text.encode(), deadline)
            status = program.run_to_end(deadline)
            told = pick(self.preset.read, _events(program.output))
            if status != 0 or not told["is_done"]:
                cause = told["error"] or f"it {program.explain_end()}"
                raise AgentError(f"{self.preset.program} did not finish its turn: {cause}")
        except AgentTimeout as error:
            raise AgentTimeout(f"{error}{program.last_words()}") from None
        finally:
            self.adapter.running.discard(program)
            program.stop()
        self.session = told["session"]
        return _reply(told, self.preset)

    def close(self) -> None:
        self.scratch.cleanup()

    def _start(self) -> AgentProgram:
        settings, context, home = self.adapter.settings, self.adapter.context, str(self.home)
        if sandbox := context.sandbox:
            sandbox = replace(sandbox, writable=(*sandbox.writable, home))
        folder = self.conversation.workspace or self.home / "work"
        context = dataclasses.replace(context, sandbox=sandbox, workspace=folder)
        env = {name: f"{home}/{name}" for name in os.environ if re.match(r"XDG_\w+_HOME", name)}
        env |= {name: re.sub("^~", lambda _: home, text) for name, text in self.preset.env.items()}
        env |= {"HOME": home, "MODEL": settings.model, "SESSION": self.session, **settings.env}
        command = ["/bin/sh", "-c", self.preset.run, self.preset.program, *settings.args]
        try:
            return AgentProgram(command, context, env)
        except (OSError, ValueError) as error:
            raise CannotStart(f"cannot run {self.preset.program}: {error}") from None


def _events(output: bytearray) -> list[Any]:
    events = []
    for line in output.splitlines():
        with suppress(ValueError):  # some programs print notices between their events
            events.append(json.loads(line))
    return events


def _reply(told: dict[str, Any], preset: Preset) -> dict[str, Any]:
    """Returns the text, the commands and the skills, from what the preset picked."""
    outcomes = {each["id"]: each for each in told.get("outcomes") or ()}
    commands, skills, reads = [], [], []
    # A later event about the same call replaces the earlier one.
    for call in {each["id"]: each for each in told["commands"]}.values():
        call |= outcomes.get(call["id"], {})
        code, status = call.get("exit_code"), None
        if call.get("failed"):
            found = re.search(preset.exit_code, str(call.get("output")))
            code, status = int(found[1]) if found else code, "error"
        elif call.get("failed") is False:
            status = "ok"
        command = _unwrapped(str(call["command"]))
        commands.append({"command": command, "exit_code": code, "status": status})
        # A command that failed has loaded a skill only if it printed the skill's header first.
        if not (call.get("failed") or code) or "description:" in str(call.get("output")):
            reads.append(command)
    for call in told.get("skills") or ():
        if not outcomes.get(call["id"], {}).get("failed"):
            skills.append(call["name"])
    # A program with no tool for skills loads one by reading its file.
    for text in (*reads, *(told.get("reads") or ())):
        skills += _INSTALLED_SKILL.findall(text) if "SKILL.md" in str(text) else []
    return {"text": told["text"] or "", "commands": commands, "skills": list(dict.fromkeys(skills))}


def _unwrapped(command: str) -> str:
    """Returns what the model asked for, without the `bash -c` that a program puts around it."""
    with suppress(ValueError):
        if _SHELL.match(command) and len(words := shlex.split(command)) == 3:
            return words[2]
    return command
