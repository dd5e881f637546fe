"""A job of many writes, as a process that can be killed: `job.py FOLDER COUNT MODE`."""

import json
import os
import sys
from pathlib import Path

from toolscript import Permissions, run_program_task, tool
from toolscript.testing import ScriptedModel, call, program

CODE = """
results = await pay.map([await look(n) for n in range({count})], return_exceptions=True)
print('unknown:', [n for n, result in enumerate(results) if isinstance(result, ToolError)])
"""


def run(folder, count, mode="program", backend="local"):
    def log(name, line):
        descriptor = os.open(folder / name, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(descriptor, f"{line}\n".encode())
        os.close(descriptor)

    @tool(effect="read")
    def look(n: int) -> int:
        log("reads", n)
        return n

    @tool(effect="write")
    def pay(n: int) -> int:
        log("writes", n)
        return n

    def script(request):
        log("requests", len(request.body["messages"]))
        if mode == "program":
            done = request.results and "unknown:" in request.last_result[:10]
            return request.last_result.splitlines()[0] if done else program(CODE.format(count=count))
        last = request.results[-count:]
        if last and "interrupted" not in last[0].text:
            return f"unknown: {[result.input['n'] for result in last if result.is_error]}"
        return [call("pay", n=n) for n in range(count)]

    options = {"mode": mode, "backend": backend, "max_rounds": 100, "permissions": Permissions(allow="pay")}
    model = ScriptedModel(script)
    result = run_program_task(
        "Pay all.", [look, pay], run_dir=folder / "run", client=model.client(), **options
    )
    assert not model.rejections
    return json.loads(result.answer.removeprefix("unknown:"))


if __name__ == "__main__":
    run(Path(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])
