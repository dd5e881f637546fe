"""The static check of a program before it runs. It saves the model a round; the security boundary is the kernel.

It refuses what can't work in the sandbox, and what is certain to fail uncaught, such as a misspelt tool or a
missing `await`. When it isn't certain, the program runs.
"""

import ast
from collections.abc import Container, Mapping, Sequence
from typing import Any

from toolscript_guest.policy.rules import PolicyChecker

__all__ = ["check"]

MAX_REFUSALS = 10


def check(
    tree: ast.Module, source: str, tools: Mapping[str, Sequence[Any]], known: Container[str]
) -> list[str]:
    """The reasons not to run a program, each with its line and its fix. `tree` is left as it is.

    `tools` maps each stub's name to its [registered name, alias, keywords or None, writes], and `known`
    holds the names that are already defined.
    """
    policy = PolicyChecker(tree, source, tools, known)
    try:
        policy.visit(tree)
    except RecursionError:
        return []
    return list(dict.fromkeys(policy.errors))[:MAX_REFUSALS]
