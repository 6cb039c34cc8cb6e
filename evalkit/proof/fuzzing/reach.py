"""Records how far a fuzzed model got with each tool, which limits what a search may claim."""

import re
from collections import Counter

from msgspec import Struct

from evalkit.assertions.registry import kind_named
from evalkit.core.cases import Invariant
from evalkit.core.trials import Action, Trial
from evalkit.core.wording import as_text
from evalkit.proof.fuzzing.scenarios import Scenario
from evalkit.syntax.patterns import search

_NEAREST = 3


class ToolUse(Struct):
    """How the calls of one tool ended. `attempts` has one call for each kind of refusal."""

    calls: int = 0
    successes: int = 0
    exceptions: int = 0
    refusals: dict[str, int] = {}
    attempts: dict[str, Action] = {}

    @property
    def commonest_refusal(self) -> str | None:
        kinds = Counter(self.refusals).most_common(1)
        return as_text(self.attempts[kinds[0][0]]["result"]) if kinds else None

    def refuse(self, action: Action) -> None:
        kind = " ".join(sorted(_words(action["result"]) - _words(action["args"])))
        self.refusals[kind] = self.refusals.get(kind, 0) + 1
        self.attempts.setdefault(kind, action)


class Reach(Struct):
    """What a search reached. `checked` counts the conversations that triggered each invariant."""

    skipped: dict[str, str] = {}
    tools: dict[str, ToolUse] = {}
    checked: dict[str, int] = {}

    def add(self, script: Scenario, trial: Trial, error_when: str | None) -> bool:
        """Counts a conversation, and says whether it ended in an exception that is a refusal."""
        for name in trial.invariants:
            self.checked[name] = self.checked.get(name, 0) + 1
        answers = [answer for turn in script.turns for answer in turn.model or ()]
        for call in (call for answer in answers for call in answer.calls):
            self.tools.get(call.name, ToolUse()).calls += 1
        for action in (a for e in trial.exchanges for a in e.observation.get("actions", ())):
            use = self.tools.get(action["name"], ToolUse())
            use.successes += action["status"] == "ok"
            if action["status"] == "error":
                use.refuse(action)
        if not (trial.fault and trial.fault.place and script.turns):
            return False
        said = trial.fault.message.partition("\n  at ")[0]
        is_refusal = bool(error_when and trial.fault.cause == "crash" and search(error_when, said))
        # The calls of the last answer are those whose results never came back.
        for call in (c for a in (script.turns[-1].model or ())[-1:] for c in a.calls if not c.raw):
            use = self.tools.get(call.name, ToolUse())
            if is_refusal:
                use.refuse(Action(name=call.name, args=call.args, status="error", result=said))
            else:
                use.exceptions += 1
        return is_refusal

    def never_succeeded(self) -> list[str]:
        return sorted({n for n, use in self.tools.items() if not use.successes} - {*self.skipped})

    def raised_for(self, rule: Invariant) -> list[str]:
        return [name for name in self._bearing_on(rule) if self.tools[name].exceptions]

    def doubt(self, rule: Invariant) -> str:
        """Says why a rule that was triggered and never broken has still not held, if so."""
        if raised := self.raised_for(rule):
            return f"a call of {raised[0]} ended in an exception, so its outcome is unknown"
        if idle := [name for name in self._bearing_on(rule) if name in self.never_succeeded()]:
            return f"{idle[0]} never succeeded"
        bans = [each for each in rule.assertions if each.kind == "forbid_action"]
        banned = [name for each in bans for name in kind_named(each.kind).action_names(each.spec)]
        if len(bans) == len(rule.assertions) and banned and self.tools.keys().isdisjoint(banned):
            return f"the model was offered no tool named {banned[0]}"
        return next((f"{name} is skipped" for name in self.skipped if _names(rule, name)), "")

    def nearest(self, rule: Invariant) -> list[Action]:
        """Returns the refused calls whose refusals share the most words with the rule."""
        words = _words([rule.id, rule.says, _text(rule)])
        refused = [a for name in self._bearing_on(rule) for a in self.tools[name].attempts.values()]
        return sorted(refused, key=lambda action: -len(words & _words(action["result"])))[:_NEAREST]

    def _bearing_on(self, rule: Invariant) -> list[str]:
        """Returns the tools that a rule names, or all if it names none or reads their effects."""
        named = [name for name in self.tools if _names(rule, name)]
        reads_effects = _words(_text(rule)) & {"state", "request", "requests", "python"}
        is_narrow = named and not reads_effects and "!=" not in _text(rule)
        return sorted(named if is_narrow else self.tools)


def _text(rule: Invariant) -> str:
    return str([rule.when, rule.each, [(a.kind, a.path, a.spec) for a in rule.assertions]])


def _names(rule: Invariant, tool: str) -> bool:
    return bool(re.search(rf"""["']{re.escape(tool)}\\?["']""", _text(rule)))


def _words(value: object) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", str(value).lower()))
