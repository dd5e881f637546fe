"""Events as JSON dicts, for a `run_dir`, and back."""

from dataclasses import fields
from typing import Any

from toolscript import events as ev
from toolscript.durable.store import Store
from toolscript.errors import UsageError

_KINDS = {
    name: kind for name, kind in vars(ev).items() if isinstance(kind, type) and issubclass(kind, ev.Event)
}


def event_to_dict(event: ev.Event) -> dict[str, Any]:
    """Return the event's fields, with its class under "type". `TaskFinished.result` is left out."""
    values = {field.name: getattr(event, field.name) for field in fields(event) if field.compare}
    return {"type": type(event).__name__, **values}


def event_from_dict(stored: dict[str, Any]) -> ev.Event:
    """Rebuild an event that `event_to_dict` stored, or raise `UsageError`."""
    try:
        values = dict(stored)
        kind = _KINDS[values.pop("type")]
        if kind is ev.ToolTotals:
            values["latencies"] = [(bound, count) for bound, count in values["latencies"]]
        return kind(**values)
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"This is not an event that this version of toolscript stores: {error!r}."
        ) from error


def events_in(store: Store) -> list[ev.Event]:
    """A `run_dir`'s events, without the ends of runs that were resumed."""
    events = list(map(event_from_dict, store.values("event")))
    return [event for event in events[:-1] if not isinstance(event, ev.TaskFinished)] + events[-1:]
