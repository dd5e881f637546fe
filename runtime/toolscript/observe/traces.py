"""Events as OpenTelemetry spans, named by the GenAI semantic conventions."""

import json
import os
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from toolscript import events as ev
from toolscript.observe.metrics import prompt_size
from toolscript.observe.text import visible
from toolscript.version import __version__

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Spans:
    """A listener that traces one task: a span for the task, and one for each request, program and call."""

    def __init__(self) -> None:
        self._tracer = trace.get_tracer("toolscript", __version__)
        self._with_content = os.environ.get(_CAPTURE, "").lower() in ("true", "span_only", "span_and_event")
        self._model = ""
        self._task: Span = trace.get_current_span()
        self._step: Span | None = None
        """The request or program under way."""

    def __call__(self, event: ev.Event) -> None:
        match event:
            case ev.ToolCalled():
                self._trace_call(event)
            case ev.TaskStarted():
                self._model, self._task = event.model, trace.get_current_span()
                self._task = self._start_model_span("invoke_agent", "toolscript", SpanKind.INTERNAL, event)
                self._task.set_attribute("gen_ai.agent.name", "toolscript")
                self._add_content(self._task, "gen_ai.input.messages", [_message("user", event.task)])
            case ev.RequestStarted():
                self._start_request(event)
            case ev.ResponseFinished():
                self._end_request(event)
            case ev.ProgramStarted():
                self._end_step(event, "unfinished")
                self._step = self._start_tool_span("run_python", event.time, self._task)
                self._add_content(self._step, "gen_ai.tool.call.arguments", {"code": event.code})
            case ev.ToolTotals():
                counts: dict[str, Any] = {"gen_ai.tool.name": event.tool}
                counts |= {"toolscript.calls": event.calls, "toolscript.failed": event.failed}
                (self._step or self._task).add_event("toolscript.tool_totals", counts, _nanos(event.time))
            case ev.ProgramFinished() if self._step:
                self._add_content(self._step, "gen_ai.tool.call.result", event.summary)
                self._end_step(event, event.error)
            case ev.Alert():
                alert: dict[str, Any] = {"toolscript.metric": event.metric, "toolscript.value": event.value}
                self._task.add_event("toolscript.alert", alert, _nanos(event.time))
            case ev.TaskFinished():
                self._end_task(event)

    def _start_request(self, event: ev.RequestStarted) -> None:
        self._end_step(event, "unfinished")
        self._step = self._start_model_span("chat", self._model, SpanKind.CLIENT, event)
        if self._with_content:
            messages = [_message(message["role"], message["content"]) for message in event.messages]
            self._add_content(self._step, "gen_ai.input.messages", messages)

    def _end_request(self, event: ev.ResponseFinished) -> None:
        if self._step is None:
            return
        reason = event.stop_reason or "error"
        self._step.set_attributes(
            {
                "gen_ai.response.finish_reasons": [reason],
                "gen_ai.usage.input_tokens": prompt_size(event),
                "gen_ai.usage.output_tokens": event.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": event.cache_read_tokens,
                "gen_ai.usage.cache_creation.input_tokens": event.cache_write_tokens,
            }
        )
        reply = _message("assistant", event.content) | {"finish_reason": reason}
        self._add_content(self._step, "gen_ai.output.messages", [reply])
        self._end_step(event, None if event.stop_reason else "unfinished")

    def _trace_call(self, event: ev.ToolCalled) -> None:
        span = self._start_tool_span(event.tool, event.time - event.duration, self._step or self._task)
        span.set_attribute("toolscript.outcome", event.outcome)
        self._add_content(span, "gen_ai.tool.call.arguments", event.arguments)
        _end(span, event, event.outcome if event.error else None)

    def _end_task(self, event: ev.TaskFinished) -> None:
        self._end_step(event, "unfinished")
        self._task.set_attributes(
            {"toolscript.mode": event.mode, "toolscript.stop_reason": event.stop_reason}
        )
        answer = _message("assistant", event.answer) | {"finish_reason": event.stop_reason}
        self._add_content(self._task, "gen_ai.output.messages", [answer])
        _end(self._task, event, None if event.stop_reason == "done" else event.stop_reason)

    def _end_step(self, event: ev.Event, error: str | None) -> None:
        if self._step is not None:
            _end(self._step, event, error)
            self._step = None

    def _start_model_span(self, operation: str, subject: str, kind: SpanKind, event: ev.Event) -> Span:
        attributes = {"gen_ai.provider.name": "anthropic", "gen_ai.request.model": self._model}
        return self._start(operation, subject, kind, event.time, self._task, attributes)

    def _start_tool_span(self, tool: str, time: float, parent: Span) -> Span:
        attributes = {"gen_ai.tool.name": tool, "gen_ai.tool.type": "function"}
        return self._start("execute_tool", tool, SpanKind.INTERNAL, time, parent, attributes)

    def _start(
        self,
        operation: str,
        subject: str,
        kind: SpanKind,
        time: float,
        parent: Span,
        attributes: dict[str, str],
    ) -> Span:
        return self._tracer.start_span(
            f"{operation} {subject}",
            context=trace.set_span_in_context(parent),
            kind=kind,
            attributes={"gen_ai.operation.name": operation, **attributes},
            start_time=_nanos(time),
        )

    def _add_content(self, span: Span, name: str, content: object) -> None:
        if self._with_content:
            span.set_attribute(name, visible(content) if isinstance(content, str) else json.dumps(content))


def _end(span: Span, event: ev.Event, error: str | None) -> None:
    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end(_nanos(event.time))


def _nanos(time: float) -> int:
    return int(time * 1e9)


def _message(role: str, content: str | list[dict[str, Any]]) -> dict[str, Any]:
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {"role": role, "parts": [_part(block) for block in blocks]}


def _part(block: dict[str, Any]) -> dict[str, Any]:
    match block["type"]:
        case "text":
            return {"type": "text", "content": block["text"]}
        case "thinking":
            return {"type": "reasoning", "content": block["thinking"]}
        case "tool_use":
            return {
                "type": "tool_call",
                "id": block["id"],
                "name": block["name"],
                "arguments": block["input"],
            }
        case "tool_result":
            return {
                "type": "tool_call_response",
                "id": block["tool_use_id"],
                "response": block.get("content"),
            }
    return block
