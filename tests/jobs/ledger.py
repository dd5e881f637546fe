"""A monthly ledger, its tools, and a task's programs."""

from pathlib import Path

from toolscript import Permissions, ToolError, run_program_task, tool
from toolscript.testing import ScriptedModel, program

JANUARY = "date,account,amount\n2027-01-05,rent,1200.50\n2027-01-19,fuel,310.25\n2027-01-28,rent,99.00\n"
FEBRUARY = "date,account,amount\n2027-02-03,rent,1000\n2027-02-17,fuel,234\n"
READ = "df = read_table('january.csv')\n"
TOTAL = READ + "print(f'Total: {df.amount.sum():,.2f}')\n"
ANSWER = "The total is $1,609.75."
POST = "await post.map(df[['account', 'amount']])\n"


class Books:
    def __init__(self):
        self.posted, self.reads = [], 0

    @tool(effect="write")
    def post(self, account: str, amount: float) -> int:
        self.posted.append((account, amount))
        return len(self.posted)

    @tool(effect="write")
    def clear(self) -> None:
        self.posted.clear()

    @tool(effect="read")
    def balance(self) -> float:
        self.reads += 1
        return sum(amount for _, amount in self.posted)

    @tool(effect="read")
    def owner(self, account: str) -> str:
        self.reads += 1
        if account != "rent":
            raise ToolError("No such account.")
        return "Ada"


def save(programs, answer, *jobs, books=None, text="Total the ledger.", **options):
    """Run a task with `save_job`. Returns its result, and what the model was told of each job that was refused."""
    if not Path("january.csv").exists():
        Path("january.csv").write_text(JANUARY)
    model = ScriptedModel([*map(program, programs), *[answer] * bool(answer), *map(program, jobs)])
    tools = [books.post, books.clear, books.balance, books.owner] if books else []
    defaults = {"backend": "local", "files": ["january.csv"], "save_job": "monthly.py"}
    defaults["permissions"] = Permissions(allow=["*"]) if books else None
    result = run_program_task(text, tools, client=model.client(), **defaults | options)
    assert model.rejections == []
    told = [each.text for each in model.requests[-1].results] if model.requests else []
    return result, [text for text in told if text.startswith("The program was not saved")]
