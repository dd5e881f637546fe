"""The one listener of a task, which hands each event to every observer."""

import logging
import sys
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from toolscript import events as ev
from toolscript.observe.logs import log_event, log_image_build
from toolscript.observe.metrics import Meter, Metrics

logger = logging.getLogger("toolscript")

# A later event holds all that these say.
_PASSING = (ev.TextDelta, ev.ProgramDelta, ev.Printed, ev.ToolProgress, ev.ImageBuildProgress)
_CALLS_KEPT_PER_OUTCOME = 500


class EventBus:
    """Feeds one task's events to the meter, logging, tracing and `on_event`, from any thread.

    Listeners are called one at a time. One that raises is logged, and the task goes on. The `earlier` events
    of a resumed task count toward its metrics and its report, and nobody else hears them again.
    """

    def __init__(self, on_event: ev.Listener | None = None, earlier: Iterable[ev.Event] = ()) -> None:
        self.each_call = bool(getattr(on_event, "each_call", False))
        self.events: list[ev.Event] = []
        """What the report is made from: no streamed pieces, and a bounded number of single calls."""
        self._lock = threading.RLock()
        self._meter = Meter(self)
        self._calls_seen: Counter[str] = Counter()
        self._faulty: set[int] = set()
        # The meter is first, so that its alerts come before the event that ends the task.
        self._listeners: list[ev.Listener] = [self._meter, self._keep]
        for event in earlier:
            if not isinstance(event, ev.Alert):  # the meter raises it again
                self(event)
        self._listeners += [log_event, *_tracers(), log_image_build if on_event is None else on_event]

    def __call__(self, event: ev.Event) -> None:
        with self._lock:
            for listener in self._listeners:
                try:
                    listener(event)
                except Exception:
                    if id(listener) not in self._faulty:
                        self._faulty.add(id(listener))
                        logger.exception("A listener failed. Its later failures in this task are not logged.")

    def add(self, listener: ev.Listener) -> None:
        self._listeners.append(listener)

    def metrics(self) -> Metrics:
        with self._lock:
            return self._meter.metrics()

    def _keep(self, event: ev.Event) -> None:
        if isinstance(event, ev.ToolCalled):
            self._calls_seen[event.outcome] += 1
            if self._calls_seen[event.outcome] <= _CALLS_KEPT_PER_OUTCOME:
                self.events.append(event)
        elif isinstance(event, ev.TaskFinished):
            self.events.append(replace(event, result=None))
        elif not isinstance(event, _PASSING):
            self.events.append(event)


def _tracers() -> list[ev.Listener]:
    # An application that collects spans has imported OpenTelemetry. Any other is spared the import.
    if "opentelemetry.trace" not in sys.modules:
        return []
    from toolscript.observe.traces import Spans

    return [Spans()]
