"""What each kind of value is sent as."""

import os
import sys
from collections import UserList, UserString, deque
from collections.abc import Callable, Mapping, MappingView
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any

from toolscript_guest.wire import extensions
from toolscript_guest.wire.extensions import HEADS, Container, WireValueError

Writer = Callable[[Any], Any]

NATIVE = frozenset({type(None), bool, float, str, bytes, list, dict})
TUPLE, SET, FROZENSET = HEADS[Container.TUPLE], HEADS[Container.SET], HEADS[Container.FROZENSET]


def packable(value: Any) -> Any:
    """The value in a form whose outermost layer msgpack can write."""
    kind: type = type(value)
    if kind in NATIVE:
        return value
    try:
        return writer_for(kind)(value)
    except (WireValueError, RecursionError):
        raise
    except Exception as error:
        raise WireValueError(f"A value of type {type_name(kind)} can't be sent: {error}") from error


def type_name(kind: type) -> str:
    hidden = kind.__module__ in ("builtins", "__main__")
    return kind.__name__ if hidden else f"{kind.__module__}.{kind.__name__}"


def refuse(value: Any) -> None:
    raise WireValueError(
        f"A value of type {type_name(type(value))} can't be sent to or from the sandbox. "
        "Use plain data: text, numbers, dates, bytes, lists, dicts, sets, dataclasses or DataFrames."
    )


def write_int(value: int) -> Any:
    number = int.__int__(value)
    return number if -(2**63) <= number < 2**64 else extensions.write_integer(number)


def dataclass_writer(kind: type) -> Writer:
    from dataclasses import fields

    names = [field.name for field in fields(kind)]
    return lambda value: {name: getattr(value, name) for name in names}


def python_value(value: Any) -> Any:
    """A numpy array or scalar as a Python list or scalar."""
    if value.dtype.kind in "mM":
        # In units finer than a microsecond, `tolist` gives bare integers.
        is_fine = value.dtype.name.endswith(("ns]", "ps]", "fs]", "as]"))
        return (value.astype(f"{value.dtype.kind}8[us]") if is_fine else value).tolist()
    if value.dtype.char in "gG":
        return value.astype(float if value.dtype.kind == "f" else complex).tolist()
    return value.tolist()


def write_pandas(frame: Any) -> list[Any]:
    from toolscript_guest.wire.pandas_frames import write_table

    return [HEADS[Container.PANDAS], *write_table(frame)]


def write_polars(frame: Any) -> list[Any]:
    from toolscript_guest.wire.polars_frames import write_table

    return [HEADS[Container.POLARS], *write_table(frame)]


# The first match wins. A class given by name is looked for only in a module that is already imported.
WRITERS: list[tuple[tuple[type | str, ...], Writer]] = [
    ((Enum,), lambda value: packable(value.value)),
    (("pandas.api.typing.NAType", "pandas.api.typing.NaTType"), lambda value: None),
    (("pandas.DataFrame",), write_pandas),
    (("polars.DataFrame",), write_polars),
    (("numpy.generic", "numpy.ndarray"), lambda value: packable(python_value(value))),
    (("pandas.Series", "pandas.Index", "pandas.api.extensions.ExtensionArray"), lambda value: value.tolist()),
    (("polars.Series",), lambda value: value.to_list()),
    (("pydantic.main.BaseModel",), lambda value: packable(value.model_dump(by_alias=False))),
    ((int,), write_int),
    ((float,), float.__float__),
    ((str,), str.__str__),
    ((bytes, bytearray), bytes),
    ((tuple,), lambda value: [TUPLE, *value]),
    ((set,), lambda value: [SET, *value]),
    ((frozenset,), lambda value: [FROZENSET, *value]),
    ((Mapping,), lambda value: dict(value.items())),
    ((list, range, deque, UserList, MappingView, "array.array"), list),
    ((datetime,), extensions.write_datetime),
    ((date,), extensions.write_date),
    ((time,), extensions.write_time),
    ((timedelta,), extensions.write_timedelta),
    ((Decimal,), extensions.write_decimal),
    ((complex,), extensions.write_complex),
    (("uuid.UUID",), extensions.write_uuid),
    (("pathlib.PurePath",), os.fspath),
    (("pandas.Period", "pandas.Interval", UserString), str),
    (("pydantic.networks.AnyUrl", "ipaddress._IPAddressBase"), str),
]


def is_a(kind: type, parent: type | str) -> bool:
    if isinstance(parent, type):
        return issubclass(kind, parent)
    module, _, name = parent.rpartition(".")
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


@lru_cache(maxsize=512)
def writer_for(kind: type) -> Writer:
    if hasattr(kind, "__dataclass_fields__") and not issubclass(kind, Enum):
        return dataclass_writer(kind)
    for parents, writer in WRITERS:
        if any(is_a(kind, parent) for parent in parents):
            return writer
    return refuse
