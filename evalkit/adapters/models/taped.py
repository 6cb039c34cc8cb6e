"""Puts a trial's source between an SDK's client and the network."""

from collections.abc import Generator, Iterator
from contextlib import closing

import httpx2

from evalkit.adapters.base import Conversation
from evalkit.adapters.tap.headers import passed_on
from evalkit.adapters.tap.source import Provider, Request, Response, Source


class TapedTransport(httpx2.BaseTransport):
    """For one attempt. Only what `network` sends counts as a call."""

    def __init__(
        self,
        provider: Provider,
        base: httpx2.URL,
        network: httpx2.Client,
        source: Source,
        conversation: Conversation,
    ) -> None:
        self._provider: Provider = provider
        self._base, self._network = base, network
        self._source, self._conversation = source, conversation
        self.was_replayed = False

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        def upstream(_: Request) -> Response:
            self._conversation.count_call()
            reply = self._network.send(request, stream=True)
            headers = passed_on(reply.headers.multi_items(), "content-encoding", "content-length")
            return Response(reply.status_code, headers, _decoded(reply))

        path = request.url.path.removeprefix(self._base.path.rstrip("/"))
        headers = request.headers.multi_items()
        sent = Request(self._provider, request.method, path, headers, request.read())
        response = self._source.answer(sent, upstream)
        self.was_replayed = response.is_replayed
        return httpx2.Response(
            response.status, headers=response.headers, stream=_Body(response.chunks)
        )


class _Body(httpx2.SyncByteStream):
    def __init__(self, chunks: Generator[bytes]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    def close(self) -> None:
        self._chunks.close()


def _decoded(reply: httpx2.Response) -> Generator[bytes]:
    with closing(reply):
        yield from reply.iter_bytes()
