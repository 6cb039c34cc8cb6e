"""Plays the model from a case's script. Nothing goes upstream."""

import json
import threading

from evalkit.assertions.text import describe, matches
from evalkit.core.cases import Case, ScriptedAnswer
from evalkit.core.errors import NoAnswer
from evalkit.core.wording import as_text, count, listed, show
from evalkit.providers.base import Writer, Written, write
from evalkit.providers.registry import api_of_path, writer_for
from evalkit.providers.stand_ins import StandIns
from evalkit.providers.transport import HttpRequest, HttpResponse
from evalkit.tapes.source import Source, Upstream


class PlayedModel(Source):
    """A model that evalkit plays. A subclass says what comes next, to one thread at a time."""

    def __init__(self) -> None:
        self._lock, self._requests = threading.Lock(), 0
        self._stand_ins = StandIns()

    def next_answer(self, writer: Writer) -> ScriptedAnswer:
        raise NotImplementedError

    def answer(self, request: HttpRequest, upstream: Upstream) -> HttpResponse:
        with self._lock:
            try:
                written = self._written(request)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise NoAnswer(f"the request is not one that its API takes: {error!r}") from None
        # Clients wait before they try again, unless they are told not to.
        headers = [("content-type", written.content_type), ("retry-after-ms", "1")]
        chunks = (chunk for chunk in written.chunks if chunk)
        return HttpResponse(
            written.status, headers, chunks, is_scripted=True, holds_no_call=not written.calls
        )

    def _written(self, request: HttpRequest) -> Written:
        body = json.loads(request.body or "{}") if request.method == "POST" else {}
        if writer := body and writer_for(request.path, body, self._requests + 1):
            self._requests += 1
            return write(writer, self.next_answer(writer))
        if stand_in := self._stand_ins.answer(request.method, request.path, body):
            return Written(200, "application/json", [json.dumps(stand_in).encode()])
        route = f"{request.method} {request.path.partition('?')[0]}"
        raise NoAnswer(f"a scripted model cannot answer {route}; stub that call")


def prompts_of(writer: Writer) -> list[str]:
    """Returns the texts that `when` is matched on: all in a request but the model's own."""
    api = api_of_path(writer.path.partition("?")[0].rstrip("/"))
    assert api, "every writer belongs to an API"
    request = api.request(writer.request)
    said = [text for each in request.messages if each.role != "assistant" for text in each.texts]
    return said + [as_text(result.content) for result in request.results]


class ScriptedModel(PlayedModel):
    """Plays a case's script. A turn's own script serves that turn, and the case's the others."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self._shared = list(case.model or ())
        self._own = iter([turn.model for turn in case.turns])
        self._waiting = self._shared
        self._given = 0

    def begin_turn(self) -> None:
        own = next(self._own, None)
        self._waiting = self._shared if own is None else list(own)

    def end_turn(self) -> str:
        return "" if self._waiting is self._shared else _leftovers(self._waiting)

    def finish(self, *, is_whole: bool) -> None:
        if is_whole and self._shared:
            raise NoAnswer(_leftovers(self._shared))

    def next_answer(self, writer: Writer) -> ScriptedAnswer:
        whens = [answer.when for answer in self._waiting]
        prompts = prompts_of(writer) if any(whens) else []
        fitting = [at for at, w in enumerate(whens) if w and any(matches(w, p) for p in prompts)]
        fitting += [at for at, when in enumerate(whens) if not when]
        if whens and not fitting:
            raise NoAnswer(
                f"each answer left in `model` has a `when`, and none fits the request with "
                f"{show(prompts, 200)}; correct a `when`, or add an answer"
            )
        if not fitting:
            raise NoAnswer(
                f"the agent asked the model again after {count(self._given, 'scripted answer')}; "
                "add one to `model` (a client's retries take one each)"
            )
        answer, offered = self._waiting.pop(fitting[0]), writer.tools()
        self._given += 1
        for call in answer.calls:
            if call.name not in offered and not call.unoffered:
                raise NoAnswer(
                    f"the script calls {show(call.name)}, and the request offers "
                    f"{listed(offered) or 'no tools'}; if that is meant, add `unoffered: true`"
                )
        return answer


def _leftovers(answers: list[ScriptedAnswer]) -> str:
    if not answers:
        return ""
    if when := next((answer.when for answer in answers if answer.when), None):
        return (
            f"an answer of `model` waited in vain for a prompt to {describe(when)}, and so "
            "tested nothing; correct its `when`, or remove it"
        )
    return (
        f"the agent never asked for the last {count(len(answers), 'answer')} of `model`, which "
        "then tested nothing; shorten the script, or see why the agent stopped"
    )
