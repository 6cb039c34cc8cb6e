"""Writes the settings and a first case for an agent that exists. The agent is never called."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from string import Template

from evalkit.adapters.registry import adapter_problems
from evalkit.assertions.kinds.python import FUNCTION_NAME
from evalkit.core.errors import Problem, Refused
from evalkit.core.wording import show
from evalkit.evidence.documents import configured_documents
from evalkit.evidence.report import check_documents
from evalkit.evidence.tree import FileTree
from evalkit.gate.registry import BUILT_IN
from evalkit.scaffold.detection import Sdk, find_sdk, sources_of
from evalkit.scaffold.files import SETTINGS, created, templates, workflow_for
from evalkit.scaffold.framework_agents import find_agents
from evalkit.suite.config import Config, Project, SettingsFile, load_project

FIRST_CASE = "cases/dev/first.yaml"
_REPORT = "reports/tests.xml"
_WIDEST_VALUE = 88


class _SettingsTemplate(Template):
    delimiter = "@"  # a dollar sign has its own meaning in the settings


class Connection:
    """Sets a project up for an agent that exists. Each `to_` method returns the settings' text.

    `notes` say what the user has yet to do.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.notes: list[str] = []
        self._credentials = Credentials()
        self._templates = templates("connect")

    def to_found_agent(self) -> str | None:
        """Returns the settings for a framework's agent in the project, if there is one."""
        if not (found := find_agents(self.root)):
            return None
        self.notes.append(f"found the agent {found[0].target}")
        if others := ", ".join(each.target for each in found[1:6]):
            self.notes.append(f"to test another, change `target` in {SETTINGS}: {others}")
        return self.to_function(found[0].target, found[0].path)

    def to_function(self, target: str, known_path: list[str] | None = None) -> str:
        module = target.partition(":")[0]
        if not FUNCTION_NAME.fullmatch(target) or module.endswith(".py") or "" in module.split("."):
            wanted = "module:function, as in shop.agent:reply for shop/agent.py"
            raise Refused(f"--python takes {wanted}, but is {show(target)}")
        stem = module.replace(".", "/")
        for path in [known_path] if known_path else ([], ["src"]):
            folder = self.root.joinpath(*path)
            if any(os.path.isfile(folder / f"{stem}{end}") for end in (".py", "/__init__.py")):
                sources = sources_of(self.root, {"target": target, "path": path})
                settings = self._fill("python", target=target, path=path, sources=sources)
                return settings + self._tap_for(find_sdk(self.root, sources, only_python=True))
        self.notes.append(f"{stem}.py is not here; install it, or name its folder in `path`")
        settings = self._fill("python", target=target, path=[], sources=[])
        return settings + self._tap_for(find_sdk(self.root, only_python=True))

    def to_tests(self, line: str) -> str:
        """Returns the settings of a gate for a project that has tests and no agent."""
        run = self._credentials.without_in_command(_words("--tests", line, "pytest -q"))
        junit = '# junit = "out.xml"  # if it writes one: then a test that no longer runs is found'
        if {"&&", "||", "|", ";", ">"} & set(run) or "=" in run[0]:
            raise Refused("--tests is run with no shell; put it in a script, and name that")
        if "pytest" in map(os.path.basename, run) and "--junit" not in line:
            run, junit = [*run, f"--junitxml={_REPORT}"], f"junit = {_toml(_REPORT)}"
        skips = "\n".join(f'{name} = "only the tests are gated"' for name in BUILT_IN)
        return self._fill("tests", {"junit": junit, "skips": skips}, run=run)

    def to_command(self, line: str) -> str:
        words = _words("--command", line, "node agent.js")
        run = self._credentials.without_in_command(words)
        inside = [word for word in run if not os.path.isabs(word) and ".." not in Path(word).parts]
        # An interpreter in a virtual environment is a link, and no source.
        files = [self.root / word for word in inside if not os.path.islink(self.root / word)]
        sources = [file.relative_to(self.root).as_posix() for file in files if os.path.isfile(file)]
        sources = sources_of(self.root, {"run": inside}) or sources
        settings = self._fill("command", run=run, sources=sources)
        return settings + self._tap_for(find_sdk(self.root, sources))

    def to_url(self, url: str) -> str:
        self.mention_tap("let evalkit `start` the service, and set `tap = true`")
        return self._fill("http", url=self._credentials.without(url))

    def to_model(self, model: str, provider: str | None, base_url: str | None) -> str:
        provider = provider or ("anthropic" if model.startswith("claude") else "openai")
        variable = f"{provider.upper()}_API_KEY"
        address = '# base_url = "http://127.0.0.1:8000/v1"  # another server with the same API'
        if base_url is not None:
            if not re.match(r"https?://[^/]|\$\{", base_url):
                raise Refused("--base-url must start with http:// or https://, and name a host")
            address = f"base_url = {_toml(self._credentials.without(base_url))}"
        elif not os.environ.get(variable):
            self.notes.append(f"export {variable}, with your key")
        lines = {"variable": variable, "base_url": address}
        name = self._credentials.without(model)
        return self._fill("model", lines, provider=provider, model=name) + self._fill("noisy")

    def mention_tap(self, how: str) -> None:
        """Notes that the agent could be tapped, for settings that cannot have the tap."""
        if sdk := find_sdk(self.root):
            self.notes.append(f"{sdk.file} uses {sdk.name}; to see its tool calls, {how}")

    def write(self, settings: str) -> list[str]:
        if not self._has_citations():
            settings += self._fill("uncited")
        files = {SETTINGS: settings}
        if "\n[adapters." in settings:
            files[FIRST_CASE] = self._templates["first.yaml"]
        files |= workflow_for(self.root)
        with created(self.root, files):
            project = load_project(self.root)
            for name in project.config.adapters:
                if problems := adapter_problems(project, name, in_use=False):
                    raise Refused(Problem(None, None, problem.message) for problem in problems)
        self.notes += [
            f"a credential was left out of {SETTINGS}; it is read from the variable {variable}"
            for variable in self._credentials.variables.values()
        ]
        return list(files)

    def _has_citations(self) -> bool:
        if not os.path.isdir(self.root):
            return False
        project, tree = (
            Project(self.root, Config(), SettingsFile(SETTINGS, "")),
            FileTree(self.root),
        )
        return check_documents(project, tree, configured_documents(project, tree)).has_citations

    def _tap_for(self, sdk: Sdk | None) -> str:
        if sdk is None:
            return ""
        news = "so `tap` is set: cases can assert on its tool calls, and stub them"
        self.notes.append(f"{sdk.file} uses {sdk.name}, {news}")
        return self._fill("tap") + self._fill("noisy")

    def _fill(
        self, kind: str, verbatim: dict[str, str] | None = None, **values: str | list[str]
    ) -> str:
        quoted = {name: _toml(value) for name, value in values.items()}
        return _SettingsTemplate(self._templates[f"{kind}.toml"]).substitute(
            verbatim or {}, **quoted
        )


def _words(flag: str, line: str, example: str) -> list[str]:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise Refused(f"{flag} cannot be split into words: {error}") from None
    if not words or not words[0].strip():
        raise Refused(f'{flag} names no program; write it as in {flag} "{example}"')
    return words


def _toml(value: str | list[str]) -> str:
    """Writes a value as TOML, whose strings and lists are JSON's once DEL is escaped."""
    indent = 4 if len(json.dumps(value)) > _WIDEST_VALUE else None
    text = json.dumps(value, ensure_ascii=False, indent=indent).replace("\x7f", "\\u007f")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Refused(f"{show(value)} is not UTF-8, so {SETTINGS} cannot hold it") from None
    return text


_SECRET_NAME = (
    r"(?:[\w.-]*(?:api_?key|token|secret|password|passwd|credentials?)"
    r"|(?:[\w.-]*[_.-])?(?:key|auth|pass|pwd|sig|signature))"
)
_SHORTEST_IN_ENVIRONMENT = 8
"""A shorter value, such as `none`, may well occur by chance."""
_SHAPES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"://[^/?#:@\s]*:(?P<value>[^/?#\s]+)@",
        r"://(?P<value>[^/?#:@\s]+)@",
        r"\b(?:Bearer|Basic) +(?P<value>[^\s'\"]{8,})",
        rf"(?:^|[?&;\s])(?P<name>{_SECRET_NAME})(?:=|: +)(?P<value>[^&#\s]+)",
        r"(?<![\w-])(?P<value>sk-[\w-]{16,})",
    )
]
_FLAG = re.compile(rf"--?+(?!no-)(?P<name>{_SECRET_NAME})", re.IGNORECASE)


class Credentials:
    """Replaces the credentials in a URL or a command by `${NAME}` variables."""

    def __init__(self) -> None:
        self.variables: dict[str, str] = {}
        """The name that stands for each value taken out so far."""

    def without(self, text: str) -> str:
        for name, value in sorted(os.environ.items(), key=lambda item: -len(item[1])):
            is_secret = re.fullmatch(_SECRET_NAME, name, re.IGNORECASE) and name != "PWD"
            if is_secret and len(value) >= _SHORTEST_IN_ENVIRONMENT and value in text:
                text = text.replace(value, f"${{{self.variables.setdefault(value, name)}}}")
        for shape in _SHAPES:
            text = shape.sub(self._replaced, text)
        return text

    def without_in_command(self, words: Sequence[str]) -> list[str]:
        cleaned: list[str] = []
        for word in map(self.without, words):
            flag = _FLAG.fullmatch(cleaned[-1]) if cleaned and not word.startswith("-") else None
            cleaned.append(self._variable(flag["name"], word) if flag else word)
        return cleaned

    def _replaced(self, found: re.Match[str]) -> str:
        variable = self._variable(found.groupdict().get("name", "secret"), found["value"])
        before = found.string[found.start() : found.start("value")]
        return before + variable + found.string[found.end("value") : found.end()]

    def _variable(self, name: str, value: str) -> str:
        if "${" in value or "{{" in value:
            return value
        name = "AGENT_" + re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_")
        if name in self.variables.values():
            name += f"_{len(self.variables) + 1}"
        return f"${{{self.variables.setdefault(value, name)}}}"
