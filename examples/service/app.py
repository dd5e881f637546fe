"""A refund desk on the web. A task streams to the page, waits for approval, and survives a restart.

    pip install fastapi uvicorn
    uvicorn --app-dir examples/service app:app

Each user has a durable conversation in `service-data/`. The name in the address stands in for your own sign-in.
"""

import json
import os
import sqlite3
from collections.abc import AsyncIterator
from contextlib import closing
from contextvars import ContextVar
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import fastapi
from fastapi.responses import FileResponse, StreamingResponse

from toolscript import Agent, Permissions, ToolscriptError, events, tool
from toolscript.testing import ScriptedModel, program

DATA = Path("service-data")
User = Annotated[str, fastapi.Path(pattern=r"^[a-z]{1,30}$")]

app = fastapi.FastAPI()
current_user: ContextVar[str] = ContextVar("current_user")


def database() -> closing[sqlite3.Connection]:
    DATA.mkdir(exist_ok=True)
    connection = sqlite3.connect(DATA / "desk.sqlite3", isolation_level=None)
    connection.execute("CREATE TABLE IF NOT EXISTS refunds (user, order_id, amount)")
    connection.execute("CREATE TABLE IF NOT EXISTS paused (user PRIMARY KEY, task, requests)")
    return closing(connection)


@tool(effect="read")
def get_late_orders() -> list[dict]:
    """Return the signed-in user's late orders, each with id, email and amount."""
    return [{"id": n, "email": f"buyer{n}@{current_user.get()}.example", "amount": 20 * n} for n in (1, 2, 3)]


@tool(effect="write")
def refund(order_id: int, amount: float) -> str:
    """Refund an order."""
    with database() as db:
        db.execute("INSERT INTO refunds VALUES (?, ?, ?)", (current_user.get(), order_id, amount))
    return "refunded"


REFUND_ALL = """\
orders = await get_late_orders()
done = await refund.map([{"order_id": o["id"], "amount": o["amount"]} for o in orders], return_exceptions=True)
print("Refunded:", ", ".join(o["email"] for o, result in zip(orders, done) if result == "refunded") or "nobody")
"""


def stand_in(request):
    """With no API key: run the one program, and answer with what it printed."""
    last = request.body["messages"][-1]["content"][-1]
    is_done = last["type"] == "tool_result" and request.last_result.startswith("Refunded")
    return request.last_result.splitlines()[0] if is_done else program(REFUND_ALL)


async def run(user: str, task: str, decisions: dict[str, bool]) -> AsyncIterator[str]:
    """Start or resume the user's task, as lines of JSON. A request that has no decision yet pauses it."""
    current_user.set(user)
    agent = Agent(
        [get_late_orders, refund],
        run_dir=DATA / user,
        permissions=Permissions(approve=lambda requests: [decisions.get(r.id, "later") for r in requests]),
        private=["email"],
        client=None if os.environ.get("ANTHROPIC_API_KEY") else ScriptedModel(stand_in).async_client(),
    )
    try:
        async with agent:
            async for event in agent.astream(task):
                if isinstance(event, events.ProgramDelta):
                    yield json.dumps({"program": event.code}) + "\n"
                elif isinstance(event, events.TaskFinished):
                    requests = json.dumps([asdict(request) for request in event.result.pending])
                    with database() as db:
                        db.execute("REPLACE INTO paused VALUES (?, ?, ?)", (user, task, requests))
                    yield json.dumps({"answer": event.answer, "stop_reason": event.stop_reason}) + "\n"
    except ToolscriptError as error:
        yield json.dumps({"answer": str(error), "stop_reason": "error"}) + "\n"


def paused_task(user: str) -> tuple[str, list[dict]]:
    with database() as db:
        task, requests = db.execute(
            "SELECT task, requests FROM paused WHERE user = ?", (user,)
        ).fetchone() or ("", "[]")
    return task, json.loads(requests)


@app.get("/{user}/")
def page(user: User) -> FileResponse:
    return FileResponse(Path(__file__).with_name("page.html"))


@app.post("/{user}/task")
def start(user: User, task: Annotated[str, fastapi.Body(embed=True)]) -> StreamingResponse:
    return StreamingResponse(run(user, task, {}))


@app.get("/{user}/pending")
def pending(user: User) -> list[dict]:
    return paused_task(user)[1]


@app.post("/{user}/decisions")
def decide(user: User, decisions: dict[str, bool]) -> StreamingResponse:
    task, requests = paused_task(user)
    if not requests:
        raise fastapi.HTTPException(409, "Nothing waits for a decision.")
    return StreamingResponse(run(user, task, decisions))
