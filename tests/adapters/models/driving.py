"""Drives a model adapter in this process, since each command would import an SDK afresh."""

from contextlib import closing

from evalkit.adapters.base import Budget, Context, Conversation, Variant
from evalkit.adapters.registry import AdapterSpec, start_adapter


def started(server, api, root=".", timeout=30, **settings):
    table = {"model": "scripted", "base_url": server.url(api), **settings}
    context = Context(Variant(str(root)), timeout)
    return closing(start_adapter(AdapterSpec("model", api, table), context))


def conversation(given=None, outcome=None, **fields):
    outcome = outcome or {"status": "ok", "result": "sunny"}
    return Conversation("c", 0, given, lambda name, args: outcome, Budget(), **fields)


def ask(server, api, input="hi", within=None, **settings):
    with started(server, api, **settings) as adapter:
        return adapter.open(within or conversation()).send(input)
