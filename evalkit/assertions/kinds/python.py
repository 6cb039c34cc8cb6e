"""The `python` assertion: a function of the user's that must return True."""

import re
from typing import Any

from evalkit.assertions.kind import NO_SPEC, AskingKind, CaseSource, Outside
from evalkit.assertions.view import View, gaps_in
from evalkit.core.cases import Assertion
from evalkit.core.trials import Mismatch
from evalkit.syntax.nodes import Node

FUNCTION_NAME = re.compile(r"[\w.]+:[\w.]+")


class Function(AskingKind):
    is_open = loads_code = True

    def spec(self, node: Node, source: CaseSource) -> Any:
        name = super().spec(node, source)
        if name is not NO_SPEC and not FUNCTION_NAME.fullmatch(name):
            source.reader.wrong(node, self.name, "module:function")
        return name

    def rests_on_observation(self, spec: Any) -> bool:
        return False

    def ask(self, assertion: Assertion, view: View, outside: Outside) -> Mismatch | None:
        name = assertion.spec
        answer = outside.call_function(name, view.all_fields() | {"gaps": gaps_in(view.fields)})
        return None if answer["passed"] else Mismatch(f"{name} to return True", answer["detail"])
