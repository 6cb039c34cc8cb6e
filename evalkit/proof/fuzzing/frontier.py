"""Remembers the conversations that took the agent somewhere new, to go on from there."""

from collections.abc import Hashable, Iterator

from evalkit.model.observation import Observation
from evalkit.model.trial import Trial
from evalkit.model.wording import as_text
from evalkit.proof.fuzzing.scripts import Script
from evalkit.proof.tampering.edits import places

_VALUES_OF_AN_ENUM = 12
_OPENING = 24


class Frontier:
    """`groups` sorts the openings by how they end, so that rare endings are drawn as often."""

    def __init__(self) -> None:
        self.groups: dict[Hashable, list[Script]] = {}
        self._features: set[Hashable] = set()
        self._values: dict[Hashable, set[str]] = {}

    def learn(self, script: Script, trial: Trial) -> None:
        previous: Hashable = None
        failures: frozenset[Hashable] = frozenset()
        for size, exchange in enumerate(trial.exchanges, 1):
            deed = _deed(exchange.observation)
            actions = exchange.observation.get("actions", ())
            failures |= {
                (a["name"], a["status"]) for a in actions if a["status"] not in ("ok", None)
            }
            features = {(previous, deed, failures), *self._facts(exchange.observation, deed)}
            if not features <= self._features:
                self._features |= features
                opening = script.with_turns(script.turns[:size])
                self.groups.setdefault((deed, failures), []).append(opening)
            previous = deed

    def _facts(self, observation: Observation, deed: Hashable) -> Iterator[Hashable]:
        """A field with many values, such as an id or a name, says nothing of where we are."""
        for path, value in places(observation.get("state"), ()):
            if not isinstance(value, dict | list):
                known, text = self._values.setdefault(path, set()), as_text(value)
                if len(known) < _VALUES_OF_AN_ENUM:
                    known.add(text)
                if text in known:
                    yield path, text, deed if len(known) < _VALUES_OF_AN_ENUM else None


def _deed(observation: Observation) -> Hashable:
    if actions := observation.get("actions"):
        return tuple(dict.fromkeys((action["name"], action["status"]) for action in actions))
    return "".join(filter(str.isalpha, observation.get("text", "")[:_OPENING]))
