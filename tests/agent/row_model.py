"""A scripted API in which one script plays the task's model, and a function of one item plays the row model."""

import json

from toolscript.testing import ScriptedModel

ROW_MODEL = "claude-haiku-5-5"


def items_of(request):
    return json.loads(request.text)


def answering(judge):
    """A row model that answers each item of a request with `judge(item)`."""
    return lambda request: json.dumps({key: judge(item) for key, item in items_of(request).items()})


def two_models(steps, rows):
    steps = steps if callable(steps) else (lambda request, left=iter(steps): next(left))  # noqa: B008
    return ScriptedModel(lambda request: rows if request.body["model"] == ROW_MODEL else steps)


def row_requests(model):
    return [request for request in model.requests if request.body["model"] == ROW_MODEL]


def task_requests(model):
    return [request for request in model.requests if request.body["model"] != ROW_MODEL]


def team_of(text):
    return "billing" if "invoice" in text else "bug" if "crash" in text else "?"
