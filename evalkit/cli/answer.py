"""What a command gives back."""

from collections.abc import Callable
from typing import Any, NamedTuple

from evalkit.model.results import Colour
from evalkit.reporting.terminal.screen import Screen
from evalkit.workspace.values import ProjectResults


class Answer(NamedTuple):
    """Only the form that was asked for is built. `results` are those to tell CI of."""

    colour: Colour
    data: Callable[[], dict[str, Any]]
    show: Callable[[Screen], None]
    interrupted: bool = False
    results: ProjectResults | None = None
