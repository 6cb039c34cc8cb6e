"""Changes what the agent produced, and lists what no assertion notices."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec.structs import replace

from evalkit.assertions.difference import MISSING
from evalkit.assertions.tampering.edits import Edit, places
from evalkit.assertions.tampering.examples import unlike
from evalkit.core.cases import Case
from evalkit.core.trials import Exchange, Observation
from evalkit.proof.findings import BlindSpot
from evalkit.proof.sandbox.behaviour import Path, dotted
from evalkit.proof.tampering.general import Seen
from evalkit.runner.conversation import Transcript
from evalkit.runner.grading import Grader

Sample = tuple[Case, Sequence[Exchange]]
Site = tuple[Case, Sequence[Exchange], int, Path, Any]
"""A conversation, the index of a turn, a path in its observation, and the value there."""

MOST_FIELDS = 500
_SITES_TRIED = 300


def find_blind_spots(
    grader: Grader, samples: Sequence[Sample], seen: Seen, is_settled: Callable[[str], bool]
) -> list[BlindSpot]:
    sites: dict[str, list[Site]] = {}
    for case, exchanges in samples:
        for turn, exchange in enumerate(exchanges):
            for field, path, value in _produced(exchange.observation):
                if (field in sites or len(sites) < MOST_FIELDS) and not is_settled(dotted(path)):
                    sites.setdefault(field, []).append((case, exchanges, turn, path, value))
    claims = {
        case.id: repr([(a.path, a.spec) for a in case.all_assertions()]) for case, _ in samples
    }
    found = []
    for field, where in sorted(sites.items()):
        words = field.split(".")[1:]
        where.sort(key=lambda site: -sum(word in claims[site[0].id] for word in words))
        if not any(_is_noticed(grader, site, seen) for site in islice(where, _SITES_TRIED)):
            found.append(BlindSpot(field, _advice(field, where[0])))
    return found


def _produced(observation: Observation) -> Iterator[tuple[str, Path, Any]]:
    for path, value in places(observation.get("state"), ("state",)):
        if len(path) > 1 and not (value and isinstance(value, dict | list)):
            yield dotted(path), path, value
    for index, action in enumerate(observation.get("actions", ())):
        field = f"actions.{action['name']}"
        yield field, ("actions", index), action
        for key, value in action["args"].items() if isinstance(action["args"], dict) else ():
            yield f"{field}.args.{key}", ("actions", index, "args", key), value


def _is_noticed(grader: Grader, site: Site, seen: Seen) -> bool:
    case, exchanges, turn, path, value = site
    is_action = path[0] == "actions" and len(path) == 2
    others = [MISSING] if is_action else [*unlike(value), *seen.at(path)[:2]]
    for other in others:
        edited = list(exchanges)
        observation = Edit(path, other).applied_to(edited[turn].observation)
        edited[turn] = replace(edited[turn], observation=observation)
        trial = grader.grade(case, 0, Transcript(tuple(edited)))
        if trial.verdict == "fail":
            return True
        # An invariant with a max_violation_rate notices without failing the case.
        if trial.tolerated and len(trial.tolerated) > len(
            grader.grade(case, 0, Transcript(tuple(exchanges))).tolerated
        ):
            return True
    return False


def _advice(field: str, site: Site) -> str:
    case, _, turn, path, _ = site
    verb = "drop" if path[0] == "actions" and len(path) == 2 else "change"
    place = f"turn {turn + 1} of {case.id} ({case.file}:{case.line})"
    return f"the agent could {verb} this unnoticed; assert it, say in {place}"
