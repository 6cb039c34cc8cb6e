"""One module for each command. A command returns one typed result, and prints nothing."""

from typing import NamedTuple

from evalkit.core.progress import Watch, unwatched
from evalkit.runner.job import Options
from evalkit.suite.config import Project


class Invocation(NamedTuple):
    """What every command is given: the project, the flags for the agent, and a progress display."""

    project: Project
    options: Options = Options()
    watch: Watch = unwatched
