"""Parses the command line with typer. Only the command that was asked for is imported and built."""

import inspect
import re
import shlex
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Annotated, Any, NamedTuple, cast

import typer
from typer.core import TyperCommand, TyperOption
from typer.main import get_command

from evalkit.cli.flags import Answer, Flags, Folder, Json
from evalkit.core.errors import Refused
from evalkit.core.wording import unknown

_MODULES = {
    "runs": ("run", "show", "merge", "audit", "clean"),
    "proofs": ("probe", "mutate", "fuzz"),
    "checks": ("gate", "waive", "evidence", "ratchet", "baseline", "compare", "lint"),
    "report": ("report",),
    "setup": ("init", "schema"),
}
COMMANDS = {name: module for module, names in _MODULES.items() for name in names}
"""Each command is the function of that name, in that module of this package."""

_NEGATIVE_NUMBER = re.compile(r"-\d+|-\d*\.\d+")


class Call(NamedTuple):
    """A parsed command line: its shared flags, and the function that carries it out."""

    flags: Flags
    run: Callable[[], Answer[Any]]


def parse(name: str | None, words: list[str]) -> Call | None:
    """Parses a command's words. It returns None if that was all to do, as for --help."""
    if name is not None and name not in COMMANDS:
        raise Refused(unknown("command", name, COMMANDS))
    program = "evalkit" if name is None else f"evalkit {name}"
    command = get_command(_whole_app() if name is None else _app_of([name]))
    try:
        with command.make_context(program, list(words)) as context:
            return cast(Call | None, command.invoke(context))
    except typer.Exit:
        return None
    except typer.TyperException as error:
        raise Refused(f"{error.format_message().rstrip('.')}; see `{program} --help`") from None


def complete() -> None:
    """Answers the shell's request for completions, and exits."""
    _whole_app()(prog_name="evalkit")


def _app_of(names: list[str]) -> typer.Typer:
    settings = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(
        add_completion=len(names) > 1, rich_markup_mode=None, context_settings=settings
    )
    for name in names:
        function = getattr(import_module(f"evalkit.cli.{COMMANDS[name]}"), name)
        app.command(name, cls=_Command, short_help=function.__doc__)(_with_shared_flags(function))
    return app


def _whole_app() -> typer.Typer:
    app = _app_of(list(COMMANDS))
    codes = "Exit codes: 0 green, 1 red, 2 refused, 3 inconclusive, 130 interrupted."
    app.callback(invoke_without_command=True, epilog=codes)(_without_command)
    return app


def _without_command(
    folder: Folder = ".",
    json: Json = False,
    version: Annotated[bool, typer.Option("--version", help="show the version and exit")] = False,
) -> None:
    """Test an LLM agent, and prove that the tests can fail."""
    if not version:
        raise Refused(f"name a command: {', '.join(COMMANDS)}; see `evalkit --help`")
    from importlib import metadata

    print(f"evalkit {metadata.version('evalkit')}")


def _with_shared_flags(function: Callable[..., Answer[Any]]) -> Callable[..., Call]:
    """Makes typer see the fields of the first parameter's class in place of that parameter."""
    first, *own = inspect.signature(function).parameters.values()
    shared = inspect.signature(first.annotation).parameters

    def command(**values: Any) -> Call:
        flags = first.annotation(**{name: values.pop(name) for name in shared})
        return Call(flags, partial(function, flags, **values))

    parameters = [*own, *shared.values()]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    command.__doc__ = function.__doc__
    return command


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:  # the line is unfinished: it is being completed
            return super().parse_args(ctx, args)
        for parameter in self.get_params(ctx):
            vars(parameter)["process_value"] = partial(_converted, parameter)
        return super().parse_args(ctx, self._respelled(args))

    def _respelled(self, words: list[str]) -> list[str]:
        """Rewrites `--only a b` and `-j=4`, which typer does not know, and finds missing values."""
        options = (p for p in self.params if isinstance(p, TyperOption) and not p.is_flag)
        with_value = {name: option for option in options for name in option.opts}

        def is_flag(word: str) -> bool:
            if word.partition("=")[0] in with_value or word[:2] in with_value:
                return True
            is_text = word == "-" or " " in word or _NEGATIVE_NUMBER.fullmatch(word)
            return word.startswith("-") and not is_text

        flags: list[str] = []
        arguments, rest = [], words[::-1]
        while rest and (word := rest.pop()) != "--":
            if not is_flag(word):
                arguments.append(word)
            elif option := with_value.get(word):
                values: list[str] = []
                takes_many = (option.metavar or "").endswith("...")
                while rest and not is_flag(rest[-1]) and (takes_many or not values):
                    values.append(rest.pop())
                if not values:
                    raise typer.BadParameter("it needs a value", param=option)
                if len(values) > 1 and not option.multiple:
                    values = [shlex.join(values)]
                flags += [each for value in values for each in (word, value)]
            else:
                flags += word.split("=", 1) if word.partition("=")[0] in with_value else [word]
        return [*flags, "--", *arguments, *rest[::-1]]


def _converted(parameter: Any, ctx: typer.Context, value: Any) -> Any:
    """Converts a value by its `parser` alone, since typer's own way imports pydantic, slowly.

    So a parameter that is neither text nor a switch needs a parser, as those of flags.py have.
    """
    if parameter.callback:  # --help
        return parameter.callback(ctx, parameter, value)
    if parameter.required and parameter.value_is_missing(value):
        raise typer.BadParameter("it is missing")
    parse = parameter.type_descriptor.parameter_info.parser or str
    try:
        if isinstance(value, list | tuple):
            return [parse(word) for word in value]
        return parse(value) if isinstance(value, str) else value
    except ValueError:
        raise typer.BadParameter(f"must be a whole number, but is {value!r:.80}") from None
