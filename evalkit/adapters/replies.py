"""Turns whatever an agent answered into an observation."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evalkit.core.errors import AgentError
from evalkit.core.trials import FIELDS, STATUSES, Action, ErrorWhen, Observation, Prompt
from evalkit.core.wording import show, unknown

REPLY_KEYS = (*FIELDS, "messages")
_OWN_KEYS = frozenset(REPLY_KEYS)
_MAP_ADVICE = 'to read another shape, give the adapter a map, such as map = { text = "answer" }'


def pick(expressions: Mapping[str, str], data: Any) -> dict[str, Any]:
    import jmespath

    picked = {}
    for name, expression in expressions.items():
        try:
            picked[name] = jmespath.search(expression, data)
        except (ValueError, TypeError, ArithmeticError) as error:
            raise AgentError(f"map.{name} = {show(expression)} failed: {error}") from None
    return picked


def observe(
    reply: Any, expressions: Mapping[str, str], error_when: ErrorWhen | None
) -> Observation:
    if isinstance(reply, str):
        return {"text": reply}
    is_foreign = isinstance(reply, dict) and not expressions and not reply.keys() <= _OWN_KEYS
    if is_foreign and (read := _from_model(reply, error_when)):
        return read
    if expressions and reply is not None:
        fields = _mapped(expressions, reply)
        if all(value is None for value in fields.values()):
            raise AgentError(f"the adapter's map finds nothing in the reply {show(reply)}")
    elif isinstance(reply, dict):
        fields = reply
    else:
        raise AgentError(
            f"the reply is {show(reply)}, but must be text or a mapping of {', '.join(FIELDS)}"
        )

    observation = {}
    for key, value in fields.items():
        if key not in REPLY_KEYS:
            raise AgentError(f"the reply has an {unknown('key', key, REPLY_KEYS)} ({_MAP_ADVICE})")
        if value is not None:
            observation[key] = value
    if not isinstance(observation.get("text", ""), str):
        raise AgentError(f"the reply's text is {show(observation['text'])}, which is not text")
    if "actions" in observation:
        observation["actions"] = [_action(item) for item in _list(observation, "actions")]
    if "prompts" in observation:
        observation["prompts"] = [_prompt(item) for item in _list(observation, "prompts")]
    if "commands" in observation:
        observation["commands"] = [_command(item) for item in _list(observation, "commands")]
    if "skills" in observation:
        skills = _list(observation, "skills")
        observation["skills"] = [_entry(item, "a skill", ("name",))["name"] for item in skills]
    if "messages" in observation:
        from evalkit.traces.messages import overlay, read_turn

        observation = overlay(read_turn(observation.pop("messages"), error_when), observation)
    return observation


def share_failures(observation: Observation) -> None:
    """Gives a command and the action that ran it the status `error`, if either has it."""
    actions = [each for each in observation.get("actions", ()) if isinstance(each["args"], dict)]
    for command in observation.get("commands", ()):
        for at, action in enumerate(actions):
            if command["command"] in (action["args"].get("command"), action["args"].get("cmd")):
                if "error" in (command["status"], action["status"]):
                    command["status"] = action["status"] = "error"
                del actions[at]
                break


def without_reasoning(fields: dict[str, Any]) -> dict[str, Any]:
    """Moves the reasoning out of a text that is a model's raw output, and into the trace."""
    from evalkit.providers.content import read_text
    from evalkit.providers.parts import Message
    from evalkit.traces.messages import observe_messages, overlay

    if not isinstance(fields.get("text"), str):
        return fields
    read = observe_messages([Message("assistant", read_text(fields["text"]))], None)
    del read["actions"]
    return overlay(read, {k: v for k, v in fields.items() if k != "text" and v is not None})


def _from_model(reply: dict[str, Any], error_when: ErrorWhen | None) -> Observation | None:
    """Reads the reply if it is a model API's own body, and otherwise returns None."""
    from evalkit.providers.registry import api_of_reply
    from evalkit.providers.streams import read_reply
    from evalkit.traces.messages import observe_reply, overlay

    if (api := api_of_reply(reply)) is None:
        return None
    own = {key: reply[key] for key in ("state", "actions", "prompts", "trace") if key in reply}
    body = {key: value for key, value in reply.items() if key not in own}
    return overlay(observe_reply(read_reply(api, body), error_when), observe(own, {}, None))


def _mapped(expressions: Mapping[str, str], reply: Any) -> dict[str, Any]:
    """Picks the fields that the map names, and still refuses a reply that was cut off."""
    from evalkit.providers.parts import Unreadable
    from evalkit.providers.registry import api_of_reply
    from evalkit.providers.status import refuse_if_cut
    from evalkit.providers.streams import read_reply

    fields = pick(expressions, reply)
    if isinstance(reply, dict):
        refuse_if_cut(reply)
    if api := api_of_reply(reply):
        with suppress(Unreadable):
            read_reply(api, reply)
        return without_reasoning(fields)
    return fields


def _list(observation: Observation, key: str) -> list[Any]:
    value = observation[key]
    if not isinstance(value, list):
        raise AgentError(f"the reply's {key} must be a list, but is {show(value)}")
    return value


def _entry(item: Any, noun: str, keys: tuple[str, ...]) -> dict[str, Any]:
    """Returns an item as a mapping with only these keys. Bare text stands for the first of them."""
    entry = {keys[0]: item} if isinstance(item, str) else item
    if not isinstance(entry, dict) or not isinstance(entry.get(keys[0]), str):
        shape = "{" + ", ".join(keys) + "}"
        raise AgentError(f"{noun} must be text or {shape}, but the reply has {show(item)}")
    for key in entry:
        if key not in keys:
            raise AgentError(f"{noun} in the reply has an {unknown('key', key, keys)}")
    return entry


def _action(item: Any) -> Action:
    entry = _entry(item, "an action", ("name", "args", "status", "result", "server", "actor"))
    status, args = entry.get("status"), entry.get("args")
    if status is not None and status not in STATUSES:
        raise AgentError(
            f"action {entry['name']} has an {unknown('status', str(status), STATUSES)}"
        )
    args = {} if args is None else args
    action = Action(name=entry["name"], args=args, status=status, result=entry.get("result"))
    if entry.get("server") is not None:
        action["server"] = entry["server"]
    if entry.get("actor") is not None:
        action["actor"] = entry["actor"]
    return action


def _command(item: Any) -> dict[str, Any]:
    entry = _entry(item, "a command", ("command", "exit_code", "status"))
    code, status = entry.get("exit_code"), entry.get("status")
    if status not in (None, "ok", "error") or not (code is None or type(code) is int):
        raise AgentError(f"a command has a whole exit_code and is ok or error, unlike {show(item)}")
    if code is not None:
        status = "error" if code else status or "ok"
    return {"command": entry["command"], "exit_code": code, "status": status}


def _prompt(item: Any) -> Prompt:
    entry = _entry(item, "a prompt", ("text", "to", "kind", "actor"))
    prompt = Prompt(text=entry["text"], to=entry.get("to"), kind=entry.get("kind"))
    if entry.get("actor") is not None:
        prompt["actor"] = entry["actor"]
    return prompt
