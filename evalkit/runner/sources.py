"""Where a tapped agent's answers come from."""

from typing import TYPE_CHECKING

from evalkit.adapters.tap.source import Source
from evalkit.model.case import Case

if TYPE_CHECKING:
    from evalkit.runner.execute import Job


def source_for(job: "Job", case: Case, number: int) -> Source:
    return Source()


def source_outside_trials(job: "Job") -> Source:
    """For requests that belong to no trial, such as those of the agent's import. Each process
    that imports the agent may repeat them. It is finished when the adapter has stopped.
    """
    return Source()
