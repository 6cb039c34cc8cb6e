"""Finds a cluster worker's own copy of the project, and makes sure that it is the same."""

import socket
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from evalkit.model.digest import digest
from evalkit.model.errors import Refused
from evalkit.model.taping import tapes_in
from evalkit.runner.execute import Job
from evalkit.suite.config import Project, find_project
from evalkit.suite.files import file_digest, relative_name, source_files
from evalkit.suite.ignored import is_code, own_files
from evalkit.suite.outside import outside_files


class Checkout(Struct, frozen=True):
    root: str
    sources: str
    with_tapes: bool = False

    @classmethod
    def of(cls, project: Project, with_tapes: bool = False) -> "Checkout":
        """Where no `sources` are named, any code might be the agent's."""
        files = source_files(project) or code_files(project)
        files = [*files, *(tapes_in(project.root) if with_tapes else ())]
        named = [(relative_name(project, file), file_digest(file)) for file in files]
        return cls(str(project.root), digest(named), with_tapes)

    def here(self) -> Project:
        """At the same path, or else where the worker was started."""
        root, worker = Path(self.root), f"a worker on {socket.gethostname()}"
        project = find_project(root if root.is_dir() else Path.cwd())
        if project is None:
            raise Refused(f"{worker} has no project at {root}; start it in its checkout")
        if Checkout.of(project, self.with_tapes).sources != self.sources:
            what = "sources or tapes" if self.with_tapes else "sources"
            raise Refused(f"{worker} has other {what}, in {project.root}; update its checkout")
        return project

    def check(self) -> None:
        self.here()


def code_files(project: Project) -> Iterator[Path]:
    files = (*own_files(project), *sorted(outside_files(project)))
    return (file for file in files if is_code(file) and file.is_file())


def moved(job: Job, project: Project) -> Job:
    root = str(project.root)
    cache = job.cache and str(project.reports / Path(job.cache).name)
    variant, tape = replace(job.variant, root=root), replace(job.tape, root=root)
    return replace(job, root=root, variant=variant, cache=cache, tape=tape)
