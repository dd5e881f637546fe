"""toolscript as an MCP server: one tool, `run_python`, over stdio, in both versions of the protocol."""

import asyncio
import base64
import os
import secrets
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import count
from typing import Any, TextIO

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolscript.blocking import in_thread
from toolscript.dispatch.permissions import ApprovalRequest, Permissions, Rule
from toolscript.errors import ToolError, ToolscriptError
from toolscript.events import Event, ImageBuildProgress, ToolProgress
from toolscript.sandbox.execution import Execution
from toolscript.sandbox.sandbox import Sandbox
from toolscript.version import __version__

SHOWN_CHARACTERS = 20_000
ABANDONED_AFTER = 5.0
Context = ServerRequestContext[Any]
Answer = types.CallToolResult | types.InputRequiredResult
# The SDKs' clients give up after ten questions in one call, and the program's summary would be lost.
MAX_QUESTIONS = 10
HEARTBEAT = 5.0
# Claude Code cuts a tool's description at 2,048 characters, before the stubs, and leaves its schema whole.
CLAUDE_CODE_DESCRIPTION = 2000


def serve(
    load_tools: Callable[[], Iterable[Any]],
    *,
    allow: Iterable[str | Rule] = (),
    deny: Iterable[str | Rule] = (),
    dry_run: bool = False,
    **sandbox_options: Any,
) -> None:
    """Serve until the client disconnects. `load_tools` is called once its prints can't reach the protocol."""
    stdin, stdout = _take_standard_streams()
    tools = load_tools()
    programs = ProgramQueue()
    permissions = Permissions(allow, deny, programs.approve, dry_run)
    sandbox = Sandbox(tools, permissions=permissions, on_event=programs.report, **sandbox_options)
    with closing(sandbox):
        # Bad tools and rules fail now. The sandbox starts meanwhile, as clients don't wait for an image.
        sandbox.describe()
        sandbox.prepare()
        asyncio.run(_serve_stdio(sandbox, programs, stdin, stdout))


def _take_standard_streams() -> tuple[TextIO, TextIO]:
    """Keep stdin and stdout for the protocol. From here on, tools and their children print to stderr."""
    stdin = open(os.dup(0), encoding="utf-8", errors="replace")  # noqa: SIM115
    stdout = open(os.dup(1), "w", encoding="utf-8", newline="\n")  # noqa: SIM115
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return stdin, stdout


class ApprovalForm:
    """A request for approval, as a form for the client to show. `decision` is what the approver returns."""

    def __init__(self, requests: list[ApprovalRequest]) -> None:
        self._requests = requests
        self.decision: asyncio.Future[bool | str] = asyncio.get_running_loop().create_future()

    @property
    def form(self) -> types.ElicitRequestFormParams:
        fields: dict[str, Any] = {"approve": {"type": "boolean", "title": "Allow"}}
        if any(request.effect != "destructive" for request in self._requests):
            title = "Don't ask again for these tools, unless they are destructive"
            fields["always"] = {"type": "boolean", "title": title, "default": False}
        schema = {"type": "object", "properties": fields, "required": ["approve"]}
        return types.ElicitRequestFormParams(message=self._message(), requested_schema=schema)

    def answer(self, reply: object) -> None:
        """Only an accepted form with its box ticked approves."""
        content = (
            reply.content if isinstance(reply, types.ElicitResult) and reply.action == "accept" else None
        )
        ticked = {name for name, value in (content or {}).items() if value is True}
        if not self.decision.done():
            self.decision.set_result("approve" in ticked and ("always" if "always" in ticked else True))

    def cannot_ask(self, reason: str) -> None:
        flags = " ".join(f"--allow {tool}" for tool in dict.fromkeys(r.tool for r in self._requests))
        if not self.decision.done():
            self.decision.set_exception(
                ToolError(f"{reason} The user can start `toolscript mcp` with {flags}")
            )

    def _message(self) -> str:
        counts = Counter((request.tool, request.effect) for request in self._requests)
        totals = ", ".join(f"{count:,} × {tool!r} ({effect})" for (tool, effect), count in counts.items())
        # Each tool has its share of the form, so that many harmless calls can't push another out of sight.
        share = SHOWN_CHARACTERS // len(counts)
        calls = "\n".join(self._calls_of(tool, share) for tool, _ in counts)
        return f"A program wants to make these calls: {totals}.\n\n{calls}"

    def _calls_of(self, tool: str, length: int) -> str:
        # repr escapes line breaks and control characters, so an argument can't pose as another line.
        calls = "\n".join(f"{repr(tool)[1:-1]} {r.arguments!r}" for r in self._requests if r.tool == tool)
        hidden = len(calls) - length
        return f"{calls[:length]}\n[{hidden:,} more characters are not shown]" if hidden > 0 else calls


class Program:
    """One call of `run_python`. It runs as a task, since it may outlast the request that started it.

    `updates` gets a line of progress, an `ApprovalForm`, or None when `task` is done.
    """

    def __init__(self, programs: "ProgramQueue", sandbox: Sandbox, code: str) -> None:
        self.code = code
        self.updates: asyncio.Queue[str | ApprovalForm | None] = asyncio.Queue()
        self.questions = 0
        self.stopped_another = False
        self.task = asyncio.create_task(programs.run(self, sandbox))
        self.task.add_done_callback(lambda _: self.updates.put_nowait(None))


class ProgramQueue:
    """Runs one program at a time, and tells it what the sandbox asks and reports.

    The newer protocol asks a question by ending the request. The program is parked until the client sends
    the request again with the answer, so nothing runs twice.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._current: Program | None = None
        self._parked: dict[str, tuple[Program, ApprovalForm]] = {}

    async def run(self, program: Program, sandbox: Sandbox) -> Execution:
        timer = asyncio.create_task(self._stop_abandoned(program))
        try:
            async with self._lock:
                timer.cancel()
                self._current = program
                return await sandbox.arun(program.code)
        finally:
            timer.cancel()

    def park(self, program: Program, question: ApprovalForm) -> str:
        token = secrets.token_urlsafe()
        self._parked[token] = program, question
        return token

    def resume(self, token: str, reply: object) -> Program | None:
        """Answer a parked program's question. A token works once."""
        if token not in self._parked:
            return None
        program, question = self._parked.pop(token)
        question.answer(reply)
        return program

    async def approve(self, requests: list[ApprovalRequest]) -> bool | str:
        assert self._current is not None
        question = ApprovalForm(requests)
        self._current.updates.put_nowait(question)
        return await question.decision

    def report(self, event: Event) -> None:
        match event:
            case ToolProgress(tool=tool, done=done, total=total, failed=failed):
                line = f"{tool}: {done:,} of {total:,} calls" + f", {failed:,} failed" * bool(failed)
            case ImageBuildProgress(message=line):
                pass
            case _:
                return
        if (program := self._current) is not None and not program.task.done():
            program.task.get_loop().call_soon_threadsafe(program.updates.put_nowait, line)

    async def _stop_abandoned(self, waiting: Program) -> None:
        """Stop parked programs that keep `waiting` from running: a client may drop a question silently."""
        while True:
            await asyncio.sleep(ABANDONED_AFTER)
            while self._parked:
                _, (program, _) = self._parked.popitem()
                waiting.stopped_another |= program.task.cancel()


async def _serve_stdio(sandbox: Sandbox, programs: ProgramQueue, stdin: TextIO, stdout: TextIO) -> None:
    requests = _Handlers(sandbox, programs)
    server = Server(
        "toolscript", version=__version__, on_list_tools=requests.list_tools, on_call_tool=requests.call_tool
    )
    async with stdio_server(anyio.wrap_file(stdin), anyio.wrap_file(stdout)) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


class _Handlers:
    """The handlers of the client's requests."""

    def __init__(self, sandbox: Sandbox, programs: ProgramQueue) -> None:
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
            return await self._follow(context, program)
        except BaseException:
            program.task.cancel()
            raise

    async def _follow(self, context: Context, program: Program) -> Answer:
        """Pass on a program's progress and questions, until it ends or is parked."""
        steps = count(1)
        while (update := await _next_update(program)) is not None:
            if isinstance(update, str):
                await context.session.report_progress(next(steps), message=update)
            elif parked := await self._ask(context, program, update):
                return parked
        return _result(program)

    async def _ask(self, context: Context, program: Program, question: ApprovalForm) -> Answer | None:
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
    """The definition with the end of its description moved into the parameter's."""
    text, schema = definition["description"], definition["input_schema"]
    cut = text.rfind("\n\n", 0, CLAUDE_CODE_DESCRIPTION)
    code = schema["properties"]["code"] | {"description": text[cut:].strip()}
    return definition | {"description": text[:cut], "input_schema": schema | {"properties": {"code": code}}}


async def _next_update(program: Program) -> str | ApprovalForm | None:
    """Clients drop a call that stays silent for long, so silence is reported too."""
    try:
        async with asyncio.timeout(HEARTBEAT):
            return await program.updates.get()
    except TimeoutError:
        return "running"


async def _elicit(context: Context, question: ApprovalForm) -> None:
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
    if program.stopped_another:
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
