"""Tools, and ways to run them, for the agent's tests."""

import io
import json

import PIL.Image

from toolscript import Agent, run_program_task
from toolscript.testing import ScriptedModel


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def picture(width, height):
    data = io.BytesIO()
    PIL.Image.new("RGB", (width, height)).save(data, "PNG")
    return data.getvalue()


def agent_for(model, tools=(add,), /, **options):
    return Agent(tools, **{"client": model.client(), "backend": "local"} | options)


def run(script, tools=(add,), *, task="Do the task.", **options):
    """Run one task, none of whose requests may be invalid. Returns the result and the requests."""
    model = ScriptedModel(script)
    result = run_program_task(task, tools, **{"client": model.client(), "backend": "local"} | options)
    assert model.rejections == []
    return result, model.requests


def classic(script, tools=(add,), **options):
    return run(script, tools, mode="classic", **options)


def sent(requests):
    return json.dumps([request.body for request in requests], ensure_ascii=False)
