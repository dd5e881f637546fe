"""A model that does what each task's first line says, so that one script serves a whole batch."""

import json

from toolscript.testing import HttpError, ScriptedModel, call, program


def calls(name, count=1, **arguments):
    """A task for classic mode."""
    return json.dumps([name, count, arguments])


def obey(request):
    if request.results and "interrupted" not in request.last_result.lower():
        return "\n".join(
            result.text for result in request.results if "interrupted" not in result.text.lower()
        )
    task = request.body["messages"][0]["content"]
    line = next(block["text"] for block in task if block["text"].startswith(("[", "run ", "fail ", "say ")))
    word, _, rest = line.partition("\n")[0].partition(" ")
    if word == "run":
        return program(rest)
    if word in ("fail", "say"):
        return HttpError(int(rest)) if word == "fail" else rest
    name, count, arguments = json.loads(f"{word} {rest}")
    return [call(name, **arguments) for _ in range(count)]


def obedient():
    return ScriptedModel(obey)
