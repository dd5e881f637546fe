"""A personal assistant over a calendar, mail, reminders and notes, which asks before it changes anything.

    python examples/assistant.py

Reminders and notes are allowed by a rule. Mail and cancellations wait for your answer, and all the calls
that wait come in one question. The data is a SQLite database in memory, so no mail leaves the machine.
"""

import sqlite3
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from stand_in import run_example

from toolscript import Permissions, ToolError, tool
from toolscript_tools import current_time

TASK = (
    "I'm off tomorrow. Cancel that day's meetings, mail each guest, remind me the day after to rebook, "
    "and make a note of what you cancelled."
)

SCHEMA = """
    CREATE TABLE meetings (id INTEGER PRIMARY KEY, start TEXT, title TEXT, guest TEXT);
    CREATE TABLE mail (recipient TEXT, subject TEXT, body TEXT);
    CREATE TABLE reminders (day TEXT, text TEXT);
    CREATE TABLE notes (text TEXT);
"""
MEETINGS = [
    (1, "09:30", "Design review", "design@example.com"),
    (1, "14:00", "Supplier call", "supplier@example.com"),
    (2, "10:00", "Planning", "team@example.com"),
]

# The tools are async, so they all use the database from one thread.
database = sqlite3.connect(":memory:", check_same_thread=False)
database.row_factory = sqlite3.Row


@dataclass
class Meeting:
    id: int
    start: str
    title: str
    guest: str


@tool(effect="read")
async def list_meetings(day: date) -> list[Meeting]:
    """Return one day's meetings, in order."""
    rows = database.execute("SELECT * FROM meetings WHERE date(start) = ? ORDER BY start", [str(day)])
    return [Meeting(**row) for row in rows]


@tool(effect="destructive")
async def cancel_meeting(id: int) -> None:
    """Remove a meeting from the calendar. Its guest is not told."""
    if not database.execute("DELETE FROM meetings WHERE id = ?", [id]).rowcount:
        raise ToolError(f"There is no meeting {id}.")


@tool(effect="write")
async def send_mail(to: str, subject: str, body: str) -> None:
    """Send a mail."""
    database.execute("INSERT INTO mail VALUES (?, ?, ?)", [to, subject, body])


@tool(effect="write")
async def add_reminder(day: date, text: str) -> None:
    """Remind the user of something on a day."""
    database.execute("INSERT INTO reminders VALUES (?, ?)", [str(day), text])


@tool(effect="write")
async def add_note(text: str) -> None:
    """Save a note."""
    database.execute("INSERT INTO notes VALUES (?)", [text])


TOOLS = [current_time, list_meetings, cancel_meeting, send_mail, add_reminder, add_note]


def ask(requests):
    for request in requests:
        print(f"  {request.tool} {request.arguments!r}")
    try:
        return input(f"Allow these {len(requests)} calls? [y/N] ").strip().lower() == "y"
    except EOFError:
        return False


PROGRAM = """\
from datetime import date, timedelta
tomorrow = date.fromisoformat((await current_time())["iso"][:10]) + timedelta(1)
meetings = await list_meetings(tomorrow)
await cancel_meeting.map([{"id": meeting["id"]} for meeting in meetings])
await send_mail.map([
    {"to": meeting["guest"], "subject": f"Cancelled: {meeting['title']}", "body": "I'm off. I'll rebook."}
    for meeting in meetings
])
titles = ", ".join(meeting["title"] for meeting in meetings)
await add_reminder(tomorrow + timedelta(1), f"Rebook: {titles}")
await add_note(f"Cancelled on {tomorrow}: {titles}")
print("Cancelled:", titles)
"""


def main():
    database.executescript(SCHEMA)
    for days, time, title, guest in MEETINGS:
        start = f"{datetime.now() + timedelta(days):%Y-%m-%d} {time}"
        database.execute("INSERT INTO meetings VALUES (NULL, ?, ?, ?)", [start, title, guest])

    permissions = Permissions(allow=["add_*"], approve=ask)
    run_example(TASK, TOOLS, permissions=permissions, scripted_program=PROGRAM)

    tables = ["meetings", "mail", "reminders", "notes"]
    counts = [database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]
    print("\nIn the database now:", dict(zip(tables, counts, strict=True)))


if __name__ == "__main__":
    main()
