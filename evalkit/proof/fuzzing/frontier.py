"""Remembers the conversations that took the agent somewhere new, to go on from there."""

from collections import Counter
from collections.abc import Hashable, Iterator

from evalkit.model.case import Turn
from evalkit.model.observation import Observation
from evalkit.model.trial import Trial
from evalkit.model.wording import as_text
from evalkit.proof.fuzzing.scripts import Script
from evalkit.proof.tampering.edits import places

_VALUES_OF_AN_ENUM = 12
_OPENING = 24


class Frontier:
    """Openings are grouped by how they end and turns by what they did, so that the rare are
    drawn as often as the common."""

    def __init__(self) -> None:
        self.groups: dict[Hashable, list[Script]] = {}
        self.calls: dict[str, dict[Hashable, list[Script]]] = {}
        """For each tool, the groups whose last turn called it."""
        self.causes: dict[Hashable, list[Turn]] = {}
        self._soonest: dict[Hashable, int] = {}
        self._values: dict[Hashable, set[str]] = {}

    def learn(self, script: Script, trial: Trial) -> None:
        previous: Hashable = None
        failed: Counter[Hashable] = Counter()
        for size, exchange in enumerate(trial.exchanges, 1):
            deed = _deed(exchange.observation)
            actions = exchange.observation.get("actions", ())
            if deed != previous or any(action["status"] for action in actions):
                causes = self.causes.setdefault((deed, bool(failed)), [])
                if (turn := script.turns[size - 1]) not in causes:
                    causes.append(turn)
            failed.update(
                (a["name"], a["status"]) for a in actions if a["status"] not in ("ok", None)
            )
            failures = frozenset((call, times > 1) for call, times in failed.items())
            features = {(previous, deed, failures), *self._facts(exchange.observation, deed)}
            if news := [each for each in features if size < self._soonest.get(each, size + 1)]:
                self._soonest.update(dict.fromkeys(news, size))
                opening = script.with_turns(script.turns[:size])
                group = self.groups.setdefault((deed, failures), [])
                group.append(opening)
                for name in (action["name"] for action in actions if action["status"]):
                    self.calls.setdefault(name, {})[deed, failures] = group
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
