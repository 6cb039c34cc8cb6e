"""Stage 6: put the plan into words, from approved facts only."""

from . import wording
from .actions import QUESTIONS, Action
from .events import Event, Kind
from .gates import usable_channel
from .state import State
from .wording import Phrase

WITH_SUMMARY = {
    *QUESTIONS,
    Action.REPORT_SUBMITTED_AND_SUMMARY,
    Action.REPORT_UNCONFIRMED_AND_SUMMARY,
}


def render(
    state: State, actions: list[Action], events: list[Event], message: str | None, language: str
) -> str:
    """`message` comes from the ticket system, which is why a draft needs validating."""
    step = actions[-1]
    topics = dict.fromkeys(event.subject for event in events if event.kind is Kind.ASK)
    phrases = [wording.ANSWERS[topic] for topic in topics]
    if step in WITH_SUMMARY:
        phrases += [_fill(wording.FACTS[name], value) for name, value in state.facts().items()]
    slot = state.slots.get(QUESTIONS[step]) if step in QUESTIONS else None
    if slot and slot.status in wording.HINTS:
        phrases.append(wording.HINTS[slot.status])
    if step in wording.SENTENCES:
        phrases.append(wording.SENTENCES[step])
    if step is Action.REPORT_SUBMITTED_AND_SUMMARY:
        receipt = events[-1]
        phrases.append(_fill(wording.REFERENCE, receipt.value))
        phrases.append(wording.PROMISES[usable_channel(state)])
    if message:
        phrases.append(Phrase(str(message), str(message)))
    return _say(wording.SEPARATOR, language).join(_say(phrase, language) for phrase in phrases)


def safe_reply(actions: list[Action], language: str) -> str:
    """The step's own sentence, with nothing in it from the user or the ticket system."""
    return _say(wording.SENTENCES[actions[-1]], language)


def _fill(phrase: Phrase, value: str | None) -> Phrase:
    return Phrase(*(template.format(value) for template in phrase))


def _say(phrase: Phrase, language: str) -> str:
    return {"en": phrase.en, "zh": phrase.zh}[language]
