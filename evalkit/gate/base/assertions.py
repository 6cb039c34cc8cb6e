"""Which of the base's assertions today's no longer make."""

from collections.abc import Sequence

from evalkit.assertions.registry import kind_named
from evalkit.gate.base.checkers import Checkers
from evalkit.model.case import Assertion
from evalkit.model.wording import show


def lost(old: Sequence[Assertion], new: Sequence[Assertion], checkers: Checkers) -> list[Assertion]:
    missing = []
    used: set[tuple[str, str]] = set()
    for each in old:
        kind = kind_named(each.kind)
        alike = [other for other in new if other.kind == each.kind]
        if each.rivals:
            # The items of one list need an action each, so they must be met by as many.
            group = repr(each.rivals)
            options = [
                other
                for other in alike
                if (group, other.id) not in used and kind.implies(other.spec, each.spec)
                if _competes(each, other)
            ]
            options.sort(key=lambda other: other.spec != each.spec)
            used.update((group, other.id) for other in options[:1])
            is_kept = bool(options)
        else:
            claims = [claim for other in alike for claim in kind.claims(other)]
            is_kept = all(
                any(kind.implies(claim, wanted) for claim in claims) for wanted in kind.claims(each)
            )
        if not is_kept and not (kind.loads_code and checkers.has_moved(each, alike)):
            missing.append(each)
    return missing


def describe(missing: Sequence[Assertion], today: Sequence[Assertion]) -> str:
    parts = []
    for each in missing[:3]:
        name = f"{each.kind}.{each.path}" if each.path else each.kind
        now = [a.spec for a in today if (a.kind, a.path) == (each.kind, each.path)]
        instead = f" (it has {show(now[0], 80)})" if len(now) == 1 else ""
        parts.append(f"{name} {show(each.spec, 80)}{instead}")
    more = f", and {len(missing) - 3} more" if len(missing) > 3 else ""
    return f"no longer asserts {', '.join(parts)}{more}"


def _competes(old: Assertion, new: Assertion) -> bool:
    kind = kind_named(old.kind)

    def namesakes(assertion: Assertion) -> int:
        names = kind.action_names(old.spec)
        return sum(kind.action_names(rival) == names for rival in assertion.rivals)

    return namesakes(new) >= namesakes(old)
