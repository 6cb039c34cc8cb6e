"""The replies of a decoy that gives a case's script back, with no code behind it."""

import json
from typing import Any

from msgspec import UNSET

from evalkit.core.cases import Case, ScriptedAnswer
from evalkit.core.trials import Status


def parroted(case: Case, status: Status) -> list[dict[str, Any]]:
    """One reply for each turn, in which every call ends with this status."""
    shared, replies = list(case.model or ()), []
    last = max((at for at, turn in enumerate(case.turns) if turn.model is None), default=0)
    for at, turn in enumerate(case.turns):
        answers = list(turn.model or ())
        while turn.model is None and shared:
            answers.append(shared.pop(0))
            if at != last and not answers[-1].calls and answers[-1].status == 200:
                break
        actions = [
            {"name": call.name, "args": call.args, "status": status}
            for answer in answers
            for call in answer.calls
        ]
        text = "\n".join(filter(None, map(_text_of, answers)))
        replies.append({"text": text, "actions": actions})
    return replies


def _text_of(answer: ScriptedAnswer) -> str:
    if answer.json is not UNSET:
        return json.dumps(answer.json, ensure_ascii=False)
    return answer.say if answer.status == 200 else ""
