"""Answering the calls of one reply. Whatever happens, each call gets its result."""

import hashlib
import json
from itertools import groupby, takewhile
from typing import Any

from toolscript.agent.conversation import Block, PictureRoom, text_block, tool_result
from toolscript.agent.modes import FINISH_TOOL, READ_TOOL, SEARCH_TOOL, own_name
from toolscript.agent.privacy import map_texts
from toolscript.agent.reply import PROGRAM_TOOL
from toolscript.agent.task import Task
from toolscript.blocking import in_thread
from toolscript.dispatch.dispatcher import Outcome
from toolscript.errors import SandboxUnavailable, ToolError
from toolscript.prompts import prompt
from toolscript.sandbox.summary import BYTES_PER_TOKEN
from toolscript.tools.content import content_blocks

_FULLEST_WINDOW = 0.9


class ToolResults:
    """The results of one round's calls. `run` puts them in the history, even when it fails or is cancelled."""

    def __init__(self, task: Task, calls: list[Block]) -> None:
        self._task = task
        self._catalog = task.dispatcher.catalog
        self._calls = calls
        self._results: dict[str, Block] = {}
        self._essentials: dict[str, Any] = {}
        """What two equal rounds share of each result."""
        self._room = PictureRoom(task.conversation)
        own = {READ_TOOL: self._read, SEARCH_TOOL: self._search, FINISH_TOOL: self._finish}
        self._own = {own_name(self._catalog, name): answer for name, answer in own.items()}

    async def run(self) -> None:
        task, excuse = self._task, prompt("not_run", reason="The task was stopped.")
        free_tokens = int(task.progress.window * _FULLEST_WINDOW) - task.conversation.tokens()
        task.pages.begin_round(free_tokens * BYTES_PER_TOKEN)
        try:
            if objection := task.objection_to_calls():
                excuse = objection
            else:
                await self._run_in_order(self._calls if task.options.parallel_calls else self._calls[:1])
                excuse = prompt("not_run", reason="Call one tool per turn.")
        finally:
            for call in self._calls:
                if call["id"] not in self._results:
                    self._fail(call, excuse)
            task.conversation.add_user_blocks([self._results[call["id"]] for call in self._calls])

    def digest(self) -> str:
        """Equal for two rounds that made the same calls and got the same results."""
        made = [
            json.dumps([c["name"], c["input"], self._essentials[c["id"]]], sort_keys=True)
            for c in self._calls
        ]
        return hashlib.sha256("".join(sorted(made)).encode()).hexdigest()[:16]

    async def _run_in_order(self, calls: list[Block]) -> None:
        for kind, group in groupby(calls, self._kind):
            if self._task.is_paused():
                return
            if kind == "direct":
                await self._call_tools(list(group))
            elif kind == "toolset":
                await self._call_toolset(list(group))
            elif kind == "withheld":
                for call in group:
                    self._fail(call, prompt("not_run", reason="Call this tool from a program."))
            else:
                for call in takewhile(lambda _: not self._task.is_paused(), group):
                    await (self._run_program(call) if kind == "program" else self._call_own(call))

    def _kind(self, call: Block) -> str:
        if self._task.conversation.prefix.mode == "program":
            if call["name"] == PROGRAM_TOOL:
                return "program"
            tool = self._catalog.tools.get(self._as_registered(call)[0])
            if tool and not tool.offered_directly:  # Its whole result would enter the context.
                return "withheld"
        if "toolset_name" in call:
            return "toolset"
        return "own" if call["name"] in self._own else "direct"

    async def _run_program(self, call: Block) -> None:
        task, code = self._task, call["input"].get("code")
        if not isinstance(code, str):
            self._fail(call, f"{PROGRAM_TOOL} takes the program as text, in the argument `code`.")
            return
        try:
            run = await task.sandbox.arun(
                code, literals=task.redactor.values_in(code) if task.redactor.names else None
            )
        except BaseException as error:
            reason = (
                "The sandbox failed." if isinstance(error, SandboxUnavailable) else "The task was stopped."
            )
            self._fail(
                call, prompt("program_stopped", reason=reason, writes=task.dispatcher.writes.describe())
            )
            raise
        task.add_program(run)
        result = run.tool_result(call["id"])
        self._answer(call, result["content"], is_error=result["is_error"])
        # A summary also holds what differs between equal runs, such as a shape that is told once.
        self._essentials[call["id"]] = [run.stdout, run.value, run.error and run.error.message]

    async def _call_tools(self, calls: list[Block]) -> None:
        outcomes: dict[int, Outcome] = {}
        try:
            reveal = self._task.redactor.reveal
            requests = [(name, map_texts(given, reveal)) for name, given in map(self._as_registered, calls)]
            await self._task.dispatcher.call_directly(requests, outcomes.__setitem__, content_blocks)
        finally:
            for index in sorted(outcomes):
                self._answer_outcome(calls[index], outcomes[index])

    async def _call_toolset(self, calls: list[Block]) -> None:
        """Steps such as clicks and keys build on each other, so a failure stops the rest."""
        failed = False
        for call in calls:
            if failed:
                self._fail(call, prompt("not_run", reason="An earlier step failed."))
            else:
                await self._call_tools([call])
                failed = "is_error" in self._results[call["id"]]

    def _as_registered(self, call: Block) -> tuple[str, dict[str, Any]]:
        if "toolset_name" in call:
            return call["toolset_name"], {"action": call["name"], **call["input"]}
        name = self._catalog.from_api_name(call["name"]) or call["name"]
        tool = self._catalog.tools.get(name)
        return name, tool.api_keys.from_api(call["input"]) if tool else call["input"]

    def _answer_outcome(self, call: Block, outcome: Outcome) -> None:
        blocks = outcome.value if outcome.error is None else [text_block(outcome.error)]
        pages = self._task.pages
        paged = [text_block(pages.first(b["text"])) if b["type"] == "text" else b for b in blocks]
        self._answer(call, [*paged, text_block(outcome.note or "")], is_error=outcome.error is not None)
        self._essentials[call["id"]] = blocks

    async def _call_own(self, call: Block) -> None:
        try:
            self._answer(call, await self._own[call["name"]](call["input"]))
        except ToolError as error:
            self._fail(call, str(error))

    async def _read(self, arguments: dict[str, Any]) -> list[Block]:
        return [text_block(self._task.pages.read(arguments.get("page")))]

    async def _search(self, arguments: dict[str, Any]) -> list[Block]:
        found = await in_thread(self._catalog.search, str(arguments.get("query", "")), 5, "direct")
        declared = {tool.get("name") for tool in self._task.conversation.prefix.tools}
        names = [hit["name"] for hit in found if hit["name"] in declared]
        references = [{"type": "tool_reference", "tool_name": name} for name in names]
        return references or [text_block("No tool matches. Try other words.")]

    async def _finish(self, arguments: dict[str, Any]) -> list[Block]:
        if self._task.output is None:
            raise ToolError("This task takes no typed output. Answer in text.")
        self._task.output.read_call(map_texts(arguments, self._task.redactor.reveal))
        return [text_block("Accepted.")]

    def _fail(self, call: Block, message: str) -> None:
        self._answer(call, [text_block(message)], is_error=True)

    def _answer(self, call: Block, blocks: list[Block], *, is_error: bool = False) -> None:
        content = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        self._essentials[call["id"]] = content
        admitted = list(map(self._room.admit, content)) or [text_block("(empty)")]
        self._results[call["id"]] = tool_result(call, admitted, is_error=is_error)
