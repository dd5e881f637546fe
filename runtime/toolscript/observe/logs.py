"""Events as standard log records. Tasks, programs and arguments appear only at DEBUG."""

import logging

from toolscript import events as ev
from toolscript.observe.metrics import prompt_size
from toolscript.observe.text import counted, one_line, seconds

logger = logging.getLogger("toolscript.events")


def log_event(event: ev.Event) -> None:
    match event:
        case ev.ToolCalled():
            logger.debug("%r(%r): %s %r", event.tool, event.arguments, event.outcome, event.error or "")
        case ev.TaskStarted():
            _info(f"Task started on {event.model} with {counted(len(event.files), 'file')}")
            logger.debug("Task: %r", event.task)
        case ev.ConversationStarted():
            _info(f"Conversation in {event.mode} mode ({event.reason})")
        case ev.ResponseFinished():
            tokens = f"{prompt_size(event):,} tokens in, {event.output_tokens:,} out"
            _info(f"Round {event.round}: {event.stop_reason} in {seconds(event.duration)}, {tokens}")
        case ev.SandboxStarted():
            _info(f"Sandbox ({event.backend}) started in {seconds(event.duration)}")
        case ev.ProgramStarted():
            logger.debug("Program: %r", event.code)
        case ev.ToolTotals():
            _info(f"{event.tool}: {counted(event.calls, 'call')}, {event.failed:,} failed")
        case ev.ApprovalDecided():
            _info(f"Approval: {event.approved:,} approved, {event.denied:,} denied")
        case ev.ProgramFinished():
            _info(f"Program ended in {seconds(event.duration)}: {event.error or 'ok'}")
            logger.debug("Summary: %r", event.summary)
        case ev.FellBack():
            logger.warning("Fell back to classic mode: %s", one_line(event.reason))
        case ev.Alert():
            logger.warning("%s", event.message)
        case ev.TaskFinished():
            _info(f"Task finished: {event.stop_reason}")


def log_image_build(event: ev.Event) -> None:
    """Log an image build as warnings. With no listener, a first start would otherwise look like a hang."""
    if isinstance(event, ev.ImageBuildProgress):
        logger.warning("%s", one_line(event.message))


def _info(message: str) -> None:
    logger.info("%s", one_line(message))
