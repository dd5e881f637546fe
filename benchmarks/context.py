"""The bytes of all of a task's requests in each mode, with a scripted model. The tasks are the comparison tests'."""

import logging
import runpy
import sys

from tests.agent import test_comparison as tasks
from toolscript import Permissions, run_program_task
from toolscript.testing import ScriptedModel

PLANS = [tasks.lookup, tasks.chain, tasks.fan_out, tasks.paginated_total, tasks.writes, tasks.failing_tools]


def size(task: str, tools: list, model: ScriptedModel, **options: object) -> int:
    result = run_program_task(task, tools, client=model.client(), **options | {"max_rounds": 200})
    assert result.stop_reason == "done"
    return sum(request.size for request in model.requests)


def show(name: str, sizes: list[int]) -> None:
    print(f"| {name} | {' | '.join(f'{each:,}' for each in sizes)} | {sizes[1] / sizes[0]:.2g}× |")


def main() -> None:
    logging.disable(logging.WARNING)  # the alerts on many rounds and failing tools
    print(
        "| task | program | classic, parallel | classic, one per turn | parallel ÷ program |\n|---|---|---|---|---|"
    )
    sys.path.append(str(tasks.AUDIT.parent))
    audit = runpy.run_path(str(tasks.AUDIT))
    show(
        "expense audit",
        [size(audit["TASK"], audit["TOOLS"], ScriptedModel(audit["script"]), **m) for m in tasks.MODES],
    )
    allowed = {"permissions": Permissions(allow=["refund"])}
    for plan in PLANS:
        sizes = [
            size("Do it.", tasks.Shop().tools, tasks.model_for(plan), **mode | allowed)
            for mode in tasks.MODES
        ]
        show(plan.__name__.replace("_", " "), sizes)


if __name__ == "__main__":
    main()
