"""Validating the arguments of a tool that has a signature."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic_core import ErrorDetails, ValidationError

from toolscript.tools.identity import DerivedArguments

from .coercion import BRANCH, TooMuchWork, guarded_validator
from .given_values import given_fingerprinter
from .interface import Keywords, Parameter
from .memory import TooLarge
from .mistakes import bad_arguments, brief, place, unknown

# Listing errors costs far more than finding them.
MOST_LISTED = 10_000


def make_validate(
    schema: Any, parameters: Sequence[Parameter], fixed: set[str]
) -> Callable[[Keywords], Keywords]:
    check = guarded_validator(schema).validate_python
    fingerprint_given = given_fingerprinter(schema)
    renamed = {each.alias: each.key for each in parameters if each.alias != each.key}
    known = [each.alias for each in parameters]

    def validate(keywords: Keywords) -> Keywords:
        if fixed and not fixed.isdisjoint(keywords):
            raise bad_arguments([unknown(min(fixed.intersection(keywords)), known)])
        if renamed:
            keywords = with_own_keys(keywords)
        try:
            # First, because a validator may change its input in place.
            given = fingerprint_given(keywords) if fingerprint_given else None
            # Results are keyed by field name, and a program may well pass one back.
            validated: Keywords = check(keywords, by_name=True)
        except ValidationError as error:
            raise bad_arguments(problems(error, known)) from None
        except TooMuchWork:
            raise bad_arguments(["they are nested too deeply to check"]) from None
        except TooLarge:
            raise
        except Exception as error:
            raise bad_arguments([f"checking them raised {type(error).__name__}"]) from error
        if given is not None:
            validated = DerivedArguments(validated)
            validated.given = given
        return validated

    def with_own_keys(keywords: Keywords) -> Keywords:
        return {
            key if renamed.get(key) in keywords else renamed.get(key, key): v for key, v in keywords.items()
        }

    return validate


def problems(error: ValidationError, known: Sequence[str]) -> list[str]:
    if error.error_count() > MOST_LISTED:
        return [f"{error.error_count():,} values don't fit the tool's signature"]
    return [in_words(each, known) for each in error.errors(include_url=False, include_context=False)[:20]]


def in_words(error: ErrorDetails, known: Sequence[str]) -> str:
    path = [step for step in error["loc"] if step != BRANCH]
    if error["type"].startswith("missing"):
        return f"{place(path)} is missing"
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return (
            unknown(path[0], known)
            if len(path) == 1
            else f"{place(path[:-1])} has the unknown key {brief(path[-1])}"
        )
    if error["type"] in ("model_type", "dataclass_type"):
        return f"{place(path)} should be a dict (got {brief(error['input'])})"
    message = error["msg"][:300].removeprefix("Value error, ")
    wording = f" {message.removeprefix('Input ')}" if message.startswith("Input ") else f": {message}"
    return f"{place(path)}{wording} (got {brief(error['input'])})"
