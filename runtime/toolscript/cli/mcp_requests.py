"""The answers to an MCP client's requests, in both versions of the protocol."""

import asyncio
import base64
from itertools import count
from typing import Any, TextIO

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolscript import __version__
from toolscript.blocking import in_thread
from toolscript.cli.mcp_programs import Program, Programs
from toolscript.cli.mcp_question import Question
from toolscript.errors import ToolscriptError
from toolscript.sandbox.sandbox import Sandbox

Context = ServerRequestContext[Any]
Answer = types.CallToolResult | types.InputRequiredResult

# The SDKs' clients give up after ten questions in one call, and the program's summary would be lost.
MAX_QUESTIONS = 10
HEARTBEAT = 5.0
# Claude Code cuts a tool's description at 2,048 characters, before the stubs, and leaves its schema whole.
CLAUDE_CODE_DESCRIPTION = 2000


async def answer_requests(sandbox: Sandbox, programs: Programs, stdin: TextIO, stdout: TextIO) -> None:
    requests = _Requests(sandbox, programs)
    server = Server(
        "toolscript", version=__version__, on_list_tools=requests.list_tools, on_call_tool=requests.call_tool
    )
    async with stdio_server(anyio.wrap_file(stdin), anyio.wrap_file(stdout)) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


class _Requests:
    def __init__(self, sandbox: Sandbox, programs: Programs) -> None:
        self._sandbox = sandbox
        self._programs = programs

    async def list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        try:
            definition = await in_thread(lambda: self._sandbox.tool_definition)
        except ToolscriptError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from error
        client = context.session.client_params
        if client is not None and client.client_info.name == "claude-code":
            definition = _continued_in_schema(definition)
        return types.ListToolsResult(tools=[types.Tool.model_validate(definition)])

    async def call_tool(self, context: Context, params: types.CallToolRequestParams) -> Answer:
        code = (params.arguments or {}).get("code")
        if params.name != "run_python" or not isinstance(code, str):
            return _failure("The only tool is run_python, and its one argument, `code`, is a string.")
        if params.request_state is None:
            program: Program | None = Program(self._programs, self._sandbox, code)
        else:
            program = self._programs.resume(
                params.request_state, (params.input_responses or {}).get("approval")
            )
        if program is None:
            return _failure(
                "The approval came too late: this program was stopped, and those calls did not run."
            )
        try:
            return await self._attend(context, program)
        except BaseException:
            program.task.cancel()
            raise

    async def _attend(self, context: Context, program: Program) -> Answer:
        """Pass on a program's progress and questions, until it ends or is parked."""
        steps = count(1)
        while (update := await _next_update(program)) is not None:
            if isinstance(update, str):
                await context.session.report_progress(next(steps), message=update)
            elif parked := await self._ask(context, program, update):
                return parked
        return _result(program)

    async def _ask(self, context: Context, program: Program, question: Question) -> Answer | None:
        program.questions += 1
        if not _shows_forms(context.session.client_capabilities):
            question.cannot_ask("This MCP client can't ask its user: it has no elicitation.")
        elif context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            await _elicit(context, question)
        elif program.questions > MAX_QUESTIONS:
            question.cannot_ask(
                f"A program may ask {MAX_QUESTIONS} times. Use .map, which asks once for all."
            )
        else:
            return types.InputRequiredResult(
                input_requests={"approval": types.ElicitRequest(params=question.form)},
                request_state=self._programs.park(program, question),
            )
        return None


def _continued_in_schema(definition: dict[str, Any]) -> dict[str, Any]:
    text, schema = definition["description"], definition["input_schema"]
    cut = text.rfind("\n\n", 0, CLAUDE_CODE_DESCRIPTION)
    code = schema["properties"]["code"] | {"description": text[cut:].strip()}
    return definition | {"description": text[:cut], "input_schema": schema | {"properties": {"code": code}}}


async def _next_update(program: Program) -> str | Question | None:
    """Clients drop a call that stays silent for long, so silence is reported too."""
    try:
        async with asyncio.timeout(HEARTBEAT):
            return await program.updates.get()
    except TimeoutError:
        return "running"


async def _elicit(context: Context, question: Question) -> None:
    form = question.form
    try:
        question.answer(
            await context.session.elicit_form(form.message, form.requested_schema, context.request_id)
        )
    except (MCPError, ValueError) as error:
        question.cannot_ask(f"The MCP client failed to ask its user: {error}.")


def _shows_forms(capabilities: types.ClientCapabilities | None) -> bool:
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)


def _result(program: Program) -> types.CallToolResult:
    try:
        run = program.task.result()
    except ToolscriptError as error:
        return _failure(str(error))
    texts = [run.summary]
    if program.displaced_another:
        texts.append("An earlier program, whose approval never came, was stopped so that this one could run.")
    if run.files:
        texts.append(
            "\n".join(["Saved on the user's machine:", *(str(path.resolve()) for path in run.files)])
        )
    content: list[types.ContentBlock] = [types.TextContent(text=text) for text in texts]
    content += [
        types.ImageContent(data=base64.b64encode(png).decode(), mime_type="image/png") for png in run.images
    ]
    return types.CallToolResult(content=content, is_error=run.error is not None)


def _failure(message: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)
