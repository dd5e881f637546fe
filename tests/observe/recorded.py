"""Event streams written out by hand, so that the observers are tested against known figures."""

from toolscript import events as ev

HOSTILE = '<script>alert(1)</script><img src="http://127.0.0.1:9/x"> [bold red]x[/] \x1b[2J\x1b]0;t\x07\x9b\u202e\ud800'


def reply(round=1, stop_reason="end_turn", content=(), time=0.0, **figures):
    usual = {"input_tokens": 100, "output_tokens": 10, "cache_read_tokens": 0, "cache_write_tokens": 0}
    usual |= {"cost": 0.01, "window": 1000, "duration": 1.0}
    return ev.ResponseFinished(round, stop_reason, list(content), **(usual | figures), time=time)


def totals(calls, failed=0, errors=0, latencies=None, tool="lookup", result_bytes=0, time=0.0):
    return ev.ToolTotals(tool, calls, failed, errors, latencies or [(0.1, calls)], result_bytes, time=time)


def finished(answer="Done.", stop_reason="done", time=0.0):
    return ev.TaskFinished(answer, stop_reason, "program", "local", [], time=time)


def task_with(text):
    """A whole task, with `text` in every place that a tool, a program or the model can fill."""
    use = {"type": "tool_use", "id": "t1", "name": "run_python", "input": {"code": text}}
    content = [{"type": "text", "text": text}, use]
    result = {"type": "tool_result", "tool_use_id": "t1", "content": [{"type": "text", "text": text}]}
    tool = {"name": "run_python", "description": text, "input_schema": {"type": "object"}}
    answered = [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    return [
        ev.TaskStarted(text, "claude-test", [text], time=100),
        ev.ConversationStarted("program", "start", text, [tool], time=100),
        ev.RequestStarted(1, [{"role": "user", "content": text}], time=100),
        ev.SandboxStarted("local", 0.5, time=100.5),
        ev.TextDelta(text, time=100.6),
        ev.ProgramDelta(text, time=100.7),
        reply(1, "tool_use", content, time=101),
        ev.ProgramStarted(text, time=101),
        ev.Printed(text, time=101),
        ev.ApprovalRequested({"lookup": 1}, time=101),
        ev.ApprovalDecided(1, 0, time=102),
        ev.ToolProgress("lookup", 1, 1, 1, 0.1, time=102),
        ev.ToolCalled("lookup", text, "failed", text, 0.1, time=102.5),
        totals(1, 1, 1, result_bytes=5000, time=103),
        ev.ProgramFinished(text, "exception", 2.0, [text], [], time=103),
        ev.RequestStarted(2, answered, time=103),
        reply(2, content=content[:1], cache_read_tokens=200, time=104),
        ev.TaskFinished(text, "done", "program", "local", [text], time=104),
    ]
