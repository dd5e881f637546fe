"""Type annotations as JSON schemas, which also name the Python types that a program sends and gets."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NewType, cast

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from toolscript.tools.describe.json_values import table_types
from toolscript.tools.describe.schemas import PYTHON_TYPE, Schema
from toolscript.tools.image import Image

PYTHON_TYPES = {
    **{name: name for name in ("bytes", "complex", "date", "datetime", "time", "timedelta")},
    "set": "set",
    "frozenset": "frozenset",
    "tuple": "tuple",
    "decimal": "Decimal",
    "uuid": "UUID",
}
_PATCHING = threading.RLock()


def adapter_for(annotation: Any) -> TypeAdapter[Any]:
    """A pydantic adapter for any annotation, including those with DataFrames."""
    # Pydantic takes no config for a class that could carry its own, but does for an alias of that class.
    with standard_typed_dicts():
        alias = cast(Any, NewType)("Alias", annotation)
        return TypeAdapter(alias, config=ConfigDict(arbitrary_types_allowed=True))


@contextmanager
def standard_typed_dicts() -> Iterator[None]:
    """Let pydantic read `typing.TypedDict` on Python 3.11, where it asks for the backport's."""
    if sys.version_info >= (3, 12):
        yield
        return
    from pydantic._internal import _generate_schema

    with _PATCHING:
        before, _generate_schema._SUPPORTS_TYPEDDICT = _generate_schema._SUPPORTS_TYPEDDICT, True
        try:
            yield
        finally:
            _generate_schema._SUPPORTS_TYPEDDICT = before


def json_schema_of(adapter: TypeAdapter[Any], mode: JsonSchemaMode) -> Schema:
    return adapter.json_schema(
        mode=mode, by_alias=mode == "validation", schema_generator=ProgramSchemaGenerator
    )


class ProgramSchemaGenerator(GenerateJsonSchema):
    """Describes a result as a program receives it, which is Python data, not JSON."""

    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def generate_inner(self, schema: Any) -> Schema:
        result = super().generate_inner(schema)
        if schema["type"] in PYTHON_TYPES and "$ref" not in result and not self.is_serialized(schema):
            return {**result, PYTHON_TYPE: PYTHON_TYPES[schema["type"]]}
        return result

    def is_serialized(self, schema: Any) -> bool:
        return self.mode == "serialization" and self.ser_schema(schema.get("serialization", {})) is not None

    def ser_schema(self, schema: Any) -> Schema | None:
        if not schema or schema.get("when_used", "always").startswith("json"):
            return None
        return super().ser_schema(schema)

    def dict_schema(self, schema: Any) -> Schema:
        keys = schema.get("keys_schema", {"type": "any"})
        if keys["type"] in ("any", "str"):
            return super().dict_schema(schema)
        return {**super().dict_schema(schema), PYTHON_TYPE: {"keys": self.generate_inner(keys)}}

    def named_tuple_schema(self, schema: Any) -> Schema:
        return {**super().named_tuple_schema(schema), PYTHON_TYPE: "tuple"}

    def dataclass_schema(self, schema: Any) -> Schema:
        result = super().dataclass_schema(schema)
        return {**result, PYTHON_TYPE: "Image"} if schema["cls"] is Image else result

    def is_instance_schema(self, schema: Any) -> Schema:
        kind = schema["cls"]
        if kind not in table_types():
            raise TypeError(f"{getattr(kind, '__name__', kind)} is not data")
        name = "pd.DataFrame" if kind.__module__.startswith("pandas") else "pl.DataFrame"
        return {"type": "array", "items": {"type": "object"}, PYTHON_TYPE: name}

    def field_is_required(self, field: Any, total: bool) -> bool:
        always_there = self.mode == "serialization" and field["type"] != "typed-dict-field"
        return always_there or super().field_is_required(field, total)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
