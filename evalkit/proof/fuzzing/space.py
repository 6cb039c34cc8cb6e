"""What a search ranges over: the user's part of a conversation, or the model's."""

from abc import ABC, abstractmethod

from evalkit.core.trials import Trial
from evalkit.proof.fuzzing.scripts import Script
from evalkit.proof.fuzzing.shrinking import Attempt
from evalkit.runner.execute import RunTrial


class Space(ABC):
    batch_size = 50
    minds_crashes = True
    """Whether a crash of the agent is a finding."""

    @abstractmethod
    def draw(self, number: int, seed: int) -> list[Script]:
        """A batch at a time, so that its conversations can run at once in a fixed order."""

    def play(self, run: RunTrial, script: Script) -> tuple[Script, Trial]:
        """The script as it turned out, and its trial."""
        return script, run((script.as_case(), 0))

    @abstractmethod
    def learn(self, script: Script, trial: Trial) -> None:
        """From a conversation that passed."""

    @abstractmethod
    def shrink(self, script: Script, attempt: Attempt) -> None: ...
