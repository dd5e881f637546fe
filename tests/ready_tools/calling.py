"""Calling a tool as a model does: through validation, permissions and the dispatcher."""

import asyncio

from toolscript import Permissions, ToolError
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.tools.catalog import Catalog


def caller(tools, permissions=None):
    """Return `call(name, **arguments)`, which gives the value or raises the model's error."""
    dispatcher = Dispatcher(Catalog(tools), permissions or Permissions(allow=["*"]))
    dispatcher.open()

    def call(name, /, **arguments):
        [outcome] = asyncio.run(dispatcher.call_directly([(name, arguments)]))
        if outcome.error is not None:
            raise ToolError(outcome.error)
        return outcome.value

    call.close = dispatcher.close
    return call
