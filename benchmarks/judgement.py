"""`ask_model` on 100,000 rows with 20,000 distinct texts, beside a tool that makes one request for each row.

The API is scripted, with 1 s of latency. A token is four bytes of a request's whole body, schema included, or of a
reply's text. One request for each row would take an hour, so that is run on a sample and scaled up.
"""

import csv
import json
import logging
import random
import tempfile
import time
from pathlib import Path

import anthropic

from toolscript import Result, run_program_task, tool
from toolscript.testing import Request, ScriptedModel, program

ROWS, DISTINCT, SAMPLE = 100_000, 20_000, 640
LATENCY = 1.0
ROW_MODEL = "claude-haiku-5-5"
QUESTION = "Which team should take this support ticket: billing, bug or sales?"
TEXTS = {
    "billing": "Hello, I was charged twice for order {} last week. Could you send one of the payments back?",
    "bug": "Since the update, the export of report {} stops halfway and the page goes white. Please help.",
    "sales": "We are opening a second office and need about {} more seats. Is there a better price for that?",
}
COUNT = "print(sorted(df.team.value_counts().items()))"
BATCHED = (
    f"df = read_table('t.csv')\ndf['team'] = await ask_model({QUESTION!r}, df.text, {list(TEXTS)})\n{COUNT}"
)
ONE_BY_ONE = f"df = read_table('t.csv')\ndf['team'] = await classify.map(df.text)\n{COUNT}"


class Api:
    """Plays both models, and counts the row model's requests and bytes."""

    def __init__(self, code: str, right: dict[str, str]) -> None:
        self.sizes: list[int] = []
        self.context = 0
        self._code = code
        self._right = right
        self.client = ScriptedModel(self._reply, thinking=False).client()

    def _reply(self, request: Request) -> object:
        if request.body["model"] != ROW_MODEL:
            self.context = request.size
            return request.last_result if request.results else program(self._code)
        time.sleep(LATENCY)
        if request.text in self._right:
            reply = json.dumps({"team": self._right[request.text]})
        else:
            reply = json.dumps({key: self._right[text] for key, text in json.loads(request.text).items()})
        self.sizes.append(request.size + len(reply))
        return reply


def one_request_tool(client: anthropic.Anthropic) -> object:
    """What a user would write without `ask_model`: as many at once, and with the least prompt that gives a label."""
    team = {"type": "string", "enum": list(TEXTS)}
    schema = {
        "type": "object",
        "properties": {"team": team},
        "required": ["team"],
        "additionalProperties": False,
    }

    @tool(effect="read")
    def classify(text: str) -> str:
        message = client.messages.create(
            model=ROW_MODEL,
            max_tokens=20,
            system=QUESTION,
            messages=[{"role": "user", "content": text}],
            output_config={"format": {"type": "json_schema", "schema": schema}},
        )
        return json.loads(message.content[0].text)["team"]

    return classify


def run(code: str, texts: list[str], right: dict[str, str]) -> tuple[Api, Result]:
    api = Api(code, right)
    options = {"row_model": ROW_MODEL} if code == BATCHED else {"tools": [one_request_tool(api.client)]}
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "t.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["id", "text"], *enumerate(texts)])
        files = [Path(folder, "t.csv")]
        result = run_program_task(
            "Sort the tickets.", files=files, client=api.client, backend="local", **options
        )
    teams = [right[text] for text in texts]
    assert result.programs[0].stdout == f"{[(team, teams.count(team)) for team in TEXTS]}\n", result.answer
    return api, result


def main() -> None:
    logging.disable(logging.WARNING)
    chance = random.Random(0)
    right = {TEXTS[team].format(n): team for n, team in enumerate(chance.choices(list(TEXTS), k=DISTINCT))}
    texts = chance.sample(list(right) * (ROWS // DISTINCT), ROWS)
    ours, result = run(BATCHED, texts, right)
    peer, sampled = run(ONE_BY_ONE, texts[:SAMPLE], right)
    few, _ = run(BATCHED, texts[:100], right)
    print(f"| {ROWS:,} rows | ask_model | one request for each row (from {SAMPLE}) | ratio |")
    print("|---|---|---|---|")
    for name, mine, theirs in [
        ("requests", len(ours.sizes), len(peer.sizes)),
        ("tokens", sum(ours.sizes) / 4, sum(peer.sizes) / 4),
        ("seconds", result.programs[0].duration, sampled.programs[0].duration),
    ]:
        theirs *= ROWS / SAMPLE
        print(f"| {name} | {mine:,.0f} | {theirs:,.0f} | {theirs / mine:.3g}× |")
    print(f"\nThe task's own last request: {ours.context:,} bytes, and {few.context:,} for 100 rows.")


if __name__ == "__main__":
    main()
