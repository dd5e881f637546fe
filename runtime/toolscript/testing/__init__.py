"""A scripted model behind the real SDK, for tests that need no API key.

model = ScriptedModel([program("print(await add(1, 2))"), lambda request: request.last_result])
result = run_program_task("Add 1 and 2.", [add], client=model.client())
"""

from toolscript.testing.model import ScriptedModel
from toolscript.testing.script import HttpError, Reply, Request, ToolResult, call, follow, program

__all__ = ["HttpError", "Reply", "Request", "ScriptedModel", "ToolResult", "call", "follow", "program"]
