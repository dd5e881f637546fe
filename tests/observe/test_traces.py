import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.observe.recorded import finished, task_with
from toolscript.observe.event_bus import EventBus


@pytest.fixture
def spans_of(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)

    def run(events):
        bus = EventBus()
        with trace.get_tracer("app").start_as_current_span("request"):
            for event in events:
                bus(event)
        return exporter.get_finished_spans()

    return run


def test_spans_nest_under_the_callers_own(spans_of):
    spans = spans_of(task_with("x"))
    names = {span.context.span_id: span.name for span in spans}
    assert [(span.name, names[span.parent.span_id]) for span in spans if span.parent] == [
        ("chat claude-test", "invoke_agent toolscript"),
        ("execute_tool lookup", "execute_tool run_python"),
        ("execute_tool run_python", "invoke_agent toolscript"),
        ("chat claude-test", "invoke_agent toolscript"),
        ("invoke_agent toolscript", "request"),
    ]


def test_spans_carry_usage_times_and_errors(spans_of):
    _, _, program, chat, *_ = spans_of(task_with("x"))
    assert chat.kind == trace.SpanKind.CLIENT
    assert chat.attributes["gen_ai.usage.input_tokens"] == 300
    assert chat.attributes["gen_ai.usage.cache_read.input_tokens"] == 200
    assert chat.attributes["gen_ai.response.finish_reasons"] == ("end_turn",)
    assert (program.attributes["error.type"], program.end_time - program.start_time) == ("exception", 2e9)


def test_no_content_unless_asked(spans_of):
    assert "secret" not in "".join(span.to_json() for span in spans_of(task_with("the secret")))


def test_content_when_asked(spans_of, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    chat, call, *_ = spans_of(task_with("the secret"))
    parts = [{"type": "text", "content": "the secret"}]
    assert json.loads(chat.attributes["gen_ai.input.messages"]) == [{"role": "user", "parts": parts}]
    assert call.attributes["gen_ai.tool.call.arguments"] == "the secret"


def test_a_task_that_is_cut_short_leaves_no_span_open(spans_of):
    chat, task, _ = spans_of([*task_with("x")[:3], finished(stop_reason="error", time=105)])
    assert (chat.attributes["error.type"], task.attributes["error.type"]) == ("unfinished", "error")
