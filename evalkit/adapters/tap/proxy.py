"""The tap of one started adapter: its lines, and which trial each request belongs to."""

import functools
import os
from collections.abc import Mapping

from evalkit.adapters.base import Context, Conversation
from evalkit.adapters.keys import placeholder_keys
from evalkit.adapters.tap.caller import Caller, TooLarge
from evalkit.adapters.tap.headers import header
from evalkit.adapters.tap.listener import Listener
from evalkit.adapters.tap.routes import Routes
from evalkit.adapters.tap.settings import TappableSettings, TapSettings
from evalkit.adapters.tap.source import NoAnswer, Request, Source
from evalkit.adapters.tap.trial import TappedTrial
from evalkit.adapters.tap.upstream import Upstreams
from evalkit.model.errors import AgentError
from evalkit.traffic.tapped import TrialTraffic


@functools.cache
def _own_line() -> Listener:
    return Listener(lambda line, caller: caller.hang_up())


class Tap:
    """`outside` stands for all that is no trial, such as the agent's import."""

    def __init__(
        self,
        settings: TappableSettings,
        context: Context,
        outside: Conversation,
        outside_source: Source,
        *,
        is_keyless: bool = False,
    ) -> None:
        own: Mapping[str, str] = getattr(settings, "env", {})
        environment = {**os.environ, **own, **context.variant.env}
        table = settings.tap if isinstance(settings.tap, TapSettings) else TapSettings()
        self._routes = Routes(table, environment)
        self._keys = placeholder_keys(environment, list(table.env)) if is_keyless else {}
        self._upstreams = Upstreams(environment, context.start_timeout)
        self._error_when = settings.error_when
        self._trials: dict[str | None, TappedTrial] = {}
        self.outside = TappedTrial(outside, outside_source, self._upstreams, None)
        self.has_traffic = False
        """Whether any trial's request has come through."""

    def open_line(self) -> Listener:
        return Listener(self.serve)

    def own_line(self) -> Listener:
        line = _own_line()
        line.serve = self.serve
        return line

    def variables(self, port: int) -> dict[str, str]:
        return self._routes.variables(port) | self._keys

    def begin(self, conversation: Conversation, source: Source) -> TappedTrial:
        trial = TappedTrial(conversation, source, self._upstreams, TrialTraffic(self._error_when))
        self._trials[conversation.id] = trial
        return trial

    def explain(self, trial: TappedTrial, error: AgentError) -> AgentError:
        """The best account of a turn that went wrong."""
        return trial.error or self.outside.error or trial.with_trouble(error)

    def end(self, trial: TappedTrial, *, is_whole: bool) -> None:
        del self._trials[trial.conversation.id]
        trial.finish(is_whole=is_whole)
        trial.take_over(self.outside)

    def close(self) -> None:
        for trial in list(self._trials.values()):
            trial.cut_off()
        self.outside.finish(is_whole=not self._trials)
        self._upstreams.close()

    def serve(self, line: Listener, caller: Caller) -> None:
        method, target, headers = caller.read_head()
        trial = None if line.is_starting() else self._trials.get(line.conversation)
        self.has_traffic = self.has_traffic or trial is not None
        trial = trial or self.outside
        try:
            body = caller.read_body(headers)
        except TooLarge as error:
            return trial.refuse(caller, error)
        if header(headers, "upgrade").lower() == "websocket":
            return trial.refuse(caller, NoAnswer("the tap cannot pass on a WebSocket; use HTTP"))
        if (found := self._routes.find(target)) is None:
            path = target.partition("?")[0]
            advice = "have the client add its path to the whole base URL"
            return trial.refuse(caller, NoAnswer(f"the agent asked the tap for {path}; {advice}"))
        route, path = found
        return trial.serve(caller, route, Request(route.provider, method, path, headers, body))
