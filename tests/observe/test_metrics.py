import pytest

from tests.observe.recorded import finished, reply, totals
from toolscript import events as ev
from toolscript.observe.metrics import Meter, measure


def alerts_of(*events):
    alerts = []
    meter = Meter(alerts.append)
    for event in events:
        meter(event)
    return [alert.metric for alert in alerts]


def replies(count, **figures):
    return [reply(number, **figures) for number in range(1, count + 1)]


def test_figures_add_up_over_rounds_and_tools():
    metrics = measure(
        [
            reply(1, "tool_use", input_tokens=50, cache_write_tokens=150, time=10),
            ev.ProgramStarted("…", time=10),
            totals(90, failed=4, errors=1, latencies=[(0.1, 80), (2, 10)], result_bytes=9000, time=11),
            totals(10, tool="other", latencies=[(0.1, 10)], result_bytes=1000, time=11),
            ev.ProgramFinished("é" * 50, "exception", 1, [], [], time=11),
            reply(2, input_tokens=100, cache_read_tokens=200, time=14),
        ]
    )
    assert (metrics.rounds, metrics.programs, metrics.failed_programs, metrics.duration) == (2, 1, 1, 4)
    assert (metrics.tool_calls, metrics.tool_success_rate, metrics.tool_error_rate) == (100, 0.96, 0.01)
    assert (metrics.tool_p50, metrics.tool_p99, metrics.tools["other"].p99) == (0.1, 2, 0.1)
    assert (metrics.prompt_tokens, metrics.cache_hit_rate, metrics.context_use) == (500, 0.4, 0.3)
    assert (metrics.cost, metrics.bytes_kept_out) == (0.02, 9900)


def test_results_of_direct_calls_are_not_kept_out_of_context():
    assert measure([reply(), totals(5, result_bytes=9000)]).bytes_kept_out == 0


def test_what_was_not_measured_is_none():
    metrics = measure([reply(1), reply(2, cost=None)])
    assert (metrics.cost, metrics.tool_success_rate, metrics.tool_p99) == (None, None, None)


@pytest.mark.parametrize(
    ("metric", "at_the_limit", "past_it"),
    [
        ("tool_success_rate", [totals(100, failed=5)], [totals(100, failed=6)]),
        ("tool_error_rate", [totals(100, 10, 10)], [totals(100, 11, 11)]),
        (
            "tool_p99",
            [totals(100, latencies=[(10, 99), (60, 1)])],
            [totals(100, latencies=[(10, 98), (11, 2)])],
        ),
        ("rounds", replies(15), replies(16)),
        ("context_use", [reply(input_tokens=900)], [reply(input_tokens=1, cache_read_tokens=900)]),
        ("max_tokens_rate", [*replies(19), reply(1, "max_tokens")], [*replies(18), reply(1, "max_tokens")]),
    ],
)
def test_an_alert_is_raised_once_and_only_past_its_threshold(metric, at_the_limit, past_it):
    ending = ev.RequestStarted(99, []), finished()
    assert metric not in alerts_of(*at_the_limit, *ending)
    assert alerts_of(*past_it, *ending).count(metric) == 1


def test_one_early_failure_is_no_alert_but_many_are_told_before_the_end():
    assert alerts_of(totals(1, 1, 1), ev.RequestStarted(2, []), totals(99), finished()) == []
    assert alerts_of(totals(50, failed=25), ev.RequestStarted(2, [])) == ["tool_success_rate"]
