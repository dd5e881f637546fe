"""The programs of one MCP client. Each is a task, as it may outlast the request that started it."""

import asyncio
import secrets

from toolscript.cli.mcp_question import Question
from toolscript.dispatch.permissions import ApprovalRequest
from toolscript.events import Event, ImageBuildProgress, ToolProgress
from toolscript.sandbox.execution import Execution
from toolscript.sandbox.sandbox import Sandbox

PATIENCE = 5.0


class Program:
    """`updates` gets a line of progress, a question, or None when `task` is done."""

    def __init__(self, programs: "Programs", sandbox: Sandbox, code: str) -> None:
        self.code = code
        self.updates: asyncio.Queue[str | Question | None] = asyncio.Queue()
        self.questions = 0
        self.displaced_another = False
        self.task = asyncio.create_task(programs.run(self, sandbox))
        self.task.add_done_callback(lambda _: self.updates.put_nowait(None))


class Programs:
    """Runs one program at a time, and tells it what the sandbox asks and reports.

    The newer protocol asks a question by ending the request. The program is parked until the client sends
    the request again with the answer, so nothing runs twice.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._current: Program | None = None
        self._parked: dict[str, tuple[Program, Question]] = {}

    async def run(self, program: Program, sandbox: Sandbox) -> Execution:
        impatience = asyncio.create_task(self._displace_parked(program))
        try:
            async with self._turn:
                impatience.cancel()
                self._current = program
                return await sandbox.arun(program.code)
        finally:
            impatience.cancel()

    def park(self, program: Program, question: Question) -> str:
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
        question = Question(requests)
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

    async def _displace_parked(self, waiting: Program) -> None:
        """A client may drop a question without a word, and then its program would hold the sandbox for good."""
        while True:
            await asyncio.sleep(PATIENCE)
            while self._parked:
                _, (program, _) = self._parked.popitem()
                waiting.displaced_another |= program.task.cancel()
