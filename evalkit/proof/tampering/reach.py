"""What the dev run never reached: values that it must cover, and names that it forbids."""

from collections.abc import Collection, Iterator, Sequence

from evalkit.assertions.registry import kind_named
from evalkit.assertions.values import MISSING, compare, lookup
from evalkit.assertions.view import View
from evalkit.model.case import Assertion, Case
from evalkit.model.wording import clip, nearest, show
from evalkit.proof.findings import Unproven
from evalkit.suite.config import Project


def uncovered(project: Project, views: Sequence[View]) -> Iterator[Unproven]:
    """Where a path holds a list, each of its items counts as reached."""
    for path, wanted in project.config.coverage.items():
        field = "action_names" if path == "actions" else path
        found = [v for view in views if (v := lookup(view.all_fields(), field)) is not MISSING]
        found += [item for value in found if isinstance(value, list) for item in value]
        shown = clip(", ".join(dict.fromkeys(show(value, 40) for value in found)))
        seen = f"it was only {shown}" if found else "no turn has this path"
        for value in wanted:
            if all(compare(value, other) for other in found):
                yield Unproven(
                    f"coverage:{path}={show(value)}",
                    "coverage",
                    project.file.name,
                    project.file.line(("coverage", path)),
                    f"{path} never is {show(value)} in a passing dev case ({seen}); "
                    "add a case that gets there",
                )


def vocabulary(project: Project, cases: Sequence[Case], views: Sequence[View]) -> set[str]:
    stubbed = [case.tools or {} for case in cases]
    stubbed += [turn.tools or {} for case in cases for turn in case.turns]
    taken = (action["name"] for view in views for action in view.fields.get("actions", ()))
    return {*(project.config.actions or ()), *(name for tools in stubbed for name in tools), *taken}


def misspelling(assertion: Assertion, known: Collection[str]) -> str:
    """Why a `forbid_action` is in doubt, if it names what nothing else knows."""
    kind = kind_named(assertion.kind)
    for name in kind.action_names(assertion.spec) if kind.stance == "forbid" else ():
        if name not in known:
            guess = nearest(name, sorted(known))
            offer = f"did you mean {show(guess)}? " if guess else ""
            return (
                f"{show(name)} is in no vocabulary, stub or observation, so it may be misspelt; "
                f"{offer}If the agent does have this action, list it in the setting `actions`"
            )
    return ""
