"""Who a case's agent talked to, in words: a user who reacts, or a model with a script."""

from msgspec import UNSET

from evalkit.model.script import Answer, ModelScript
from evalkit.model.user import User
from evalkit.model.wording import as_text, count


def describe_user(user: User) -> dict[str, str]:
    answers = (
        f"{'otherwise' if cue.when is None else f'to “{as_text(cue.when)}”'}: {as_text(cue.say)}"
        for cue in user.answers
    )
    limit = f"after {count(user.max_turns, 'turn')}"
    return {
        "user": "is played by a model" if user.goal else "reacts to each reply",
        "goal": user.goal.strip(),
        "persona": user.persona.strip(),
        "answers": "\n".join(answers),
        "stops": f"once {user.until}, or {limit}" if user.until else f"{limit} at most",
    }


def describe_script(script: ModelScript | None) -> str:
    if script is None:
        return ""
    lines = [f"{number}. The model {_does(answer)}" for number, answer in enumerate(script, 1)]
    return "\n".join(lines) or "The model must not be asked."


def _does(answer: Answer) -> str:
    parts = [f"says “{answer.say}”"] if answer.say else []
    for call in answer.calls:
        args = as_text(call.args) if call.raw is None else call.raw
        parts.append(f"calls {call.name} {args}{' (not offered)' if call.unoffered else ''}")
    if answer.json is not UNSET:
        parts.append(f"gives {as_text(answer.json)}")
    if answer.status != 200:
        parts.append(f"fails with HTTP {answer.status}")
    if answer.raw is not None:
        parts.append(f"sends the body {answer.raw}")
    if answer.cut:
        parts.append("is cut off")
    return ", and ".join(parts) or "says nothing"
