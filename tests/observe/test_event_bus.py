import json
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.observe.recorded import HOSTILE, finished, task_with, totals
from toolscript import UsageError
from toolscript import events as ev
from toolscript.observe.event_bus import EventBus
from toolscript.observe.stored import event_from_dict, event_to_dict


def watch_over(events, on_event=None):
    bus = EventBus(on_event)
    for event in events:
        bus(event)
    return bus


def test_alerts_reach_the_listener_before_the_last_event():
    seen = []
    watch_over([totals(2, failed=1), finished()], seen.append)
    assert [type(event) for event in seen] == [ev.ToolTotals, ev.Alert, ev.TaskFinished]


def test_a_listener_that_raises_is_logged_once_and_harms_nothing(caplog):
    bus = watch_over(task_with("x"), lambda event: 1 / 0)
    assert bus.metrics().rounds == 2
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [ZeroDivisionError]


def test_the_record_is_bounded_and_keeps_a_late_failure():
    calls = [ev.ToolCalled("t", "", "ok", None, 0)] * 5000 + [ev.Printed("x")] * 5000
    bus = watch_over([*calls, ev.ToolCalled("t", "", "failed", "late", 0)])
    assert len(bus.events) == 501
    assert bus.events[-1].error == "late"


def test_events_from_many_threads_are_all_counted():
    bus = EventBus()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(bus, [totals(1)] * 2000))
    assert bus.metrics().tool_calls == 2000


def test_logs_hold_no_content_above_debug(caplog):
    caplog.set_level(logging.INFO, "toolscript")
    watch_over(task_with("the secret"))
    assert "Round 1: tool_use" in caplog.text
    assert "secret" not in caplog.text


def test_each_log_record_is_one_printable_line(caplog):
    caplog.set_level(logging.DEBUG, "toolscript")
    text = HOSTILE + "\nWARNING forged %s"
    watch_over([ev.FellBack(text), totals(1, tool=text), *task_with(text)])
    assert sum("forged" in message for message in caplog.messages) >= 5
    assert all(message.isprintable() for message in caplog.messages)


def test_every_event_survives_json():
    others = [ev.FellBack("why"), ev.Alert("rounds", 16, 15, "Many."), ev.ImageBuildProgress("Step 1")]
    events = [*task_with(HOSTILE), *others]
    assert {type(event).__name__ for event in events} == {kind.__name__ for kind in ev.Event.__subclasses__()}
    assert [event_from_dict(json.loads(json.dumps(event_to_dict(event)))) for event in events] == events


def test_a_result_is_not_stored():
    assert "result" not in event_to_dict(ev.TaskFinished("", "done", "classic", None, [], object()))


@pytest.mark.parametrize("stored", [{}, {"type": "Nope"}, {"type": "Printed"}, {"type": "Any"}, 7])
def test_a_damaged_event_is_a_clear_error(stored):
    with pytest.raises(UsageError, match="not an event"):
        event_from_dict(stored)
