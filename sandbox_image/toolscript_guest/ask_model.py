"""The program's side of `ask_model`: from items to batches of distinct ones, and from their answers to a list."""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from toolscript_guest.notes import SeriousNote, note
from toolscript_guest.requests import ToolError
from toolscript_guest.stubs import Stub
from toolscript_guest.wire.values import table_rows

TOOL_NAME = "ask_model"
BATCH_ITEMS = 50
_BATCH_BYTES = 30_000


async def ask_model(tool: Stub, question: str, items: Any, returns: Any) -> list[Any]:
    """The answer for each item, in order. `tool` is the host's, which answers one batch."""
    if not isinstance(question, str) or not question.strip():
        raise ToolError("ask_model takes the question first, as text, and then the items.")
    texts = [_as_json(item) for item in _listed(items)]
    distinct = [text for text in dict.fromkeys(texts) if text is not None]
    common = {"question": question, "returns": _described(returns)}
    try:
        batches = await tool.map([common | batch for batch in _batches(distinct)])
    except ToolError as error:
        raise ToolError(_without_map_advice(str(error))) from None
    known = dict(zip(distinct, (answer for batch in batches for answer in batch), strict=True))
    answers = [None if text is None else known[text] for text in texts]
    _note_gaps(answers, blanks=texts.count(None))
    return [dict(answer) if isinstance(answer, dict) else answer for answer in answers]


def _listed(items: Any) -> list[Any]:
    if hasattr(items, "columns"):
        return table_rows(items)
    if isinstance(items, Mapping | str | bytes) or not hasattr(items, "__iter__"):
        raise ToolError(f"ask_model takes a list, a Series or a DataFrame, not one {type(items).__name__}.")
    return list(items)


def _as_json(item: Any) -> str | None:
    """None for a blank item."""
    if isinstance(item, str):
        return json.dumps(item, ensure_ascii=False) if item.strip() else None
    plain = _plain(item)
    values = plain.values() if isinstance(plain, dict) else plain if isinstance(plain, list) else [plain]
    return None if all(value is None for value in values) else json.dumps(plain, ensure_ascii=False)


def _plain(value: Any) -> Any:
    """JSON data, with None for every kind of blank."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if type(value).__module__ == "numpy" and value.dtype.kind not in "mM":
        return _plain(value.tolist())
    pandas = sys.modules.get("pandas")
    if value is None or (pandas and value is pandas.NA) or (value != value) is True:
        return None
    if isinstance(value, bool | int) or (isinstance(value, float) and abs(value) != float("inf")):
        return value
    return str(value) if str(value).strip() else None


def _described(returns: Any) -> Any:
    """`returns` as data, which the host checks."""
    if isinstance(returns, Mapping):
        return {name: _described(kind) for name, kind in returns.items()}
    if isinstance(returns, set | frozenset):
        return sorted(map(_plain, returns), key=str)
    if isinstance(returns, type | str) or hasattr(returns, "__origin__") or not hasattr(returns, "__iter__"):
        return getattr(returns, "__name__", None)
    return [None if isinstance(label, type) else _plain(label) for label in returns]


def _batches(texts: list[str]) -> Iterator[dict[str, Any]]:
    """Each batch says how much is left from its start on, so that the host can tell what the whole will cost."""
    sizes = [len(text.encode(errors="replace")) for text in texts]
    start, bytes_left = 0, sum(sizes)
    while start < len(texts):
        end, size = start + 1, sizes[start]
        while end < min(len(texts), start + BATCH_ITEMS) and size + sizes[end] <= _BATCH_BYTES:
            end, size = end + 1, size + sizes[end]
        items = [json.loads(text) for text in texts[start:end]]
        yield {"items": items, "items_left": len(texts) - start, "bytes_left": bytes_left}
        start, bytes_left = end, bytes_left - size


def _without_map_advice(message: str) -> str:
    """The rows of the `.map` are batches, which the program knows nothing of."""
    if message.startswith("There is no tool"):
        return "ask_model is off. The user can turn it on with row_model= or --row-model."
    cause = (
        message.partition(": ")[2].rpartition(" (")[0] if message.startswith(f"{TOOL_NAME}.map") else message
    )
    return f"ask_model: {cause} Answers so far are kept, and cost nothing when asked for again."


def _note_gaps(answers: list[Any], blanks: int) -> None:
    if missing := sum(answer is None for answer in answers):
        causes = f"{blanks:,} blank, {missing - blanks:,} with no answer"
        note(SeriousNote(f"ask_model gave None for {missing:,} of {len(answers):,} items: {causes}."))
    records = [answer for answer in answers if isinstance(answer, dict)]
    for name in records[0] if records else ():
        if missing := sum(record[name] is None for record in records):
            note(f"ask_model gave None for the field {name!r} in {missing:,} of {len(records):,} answers.")
