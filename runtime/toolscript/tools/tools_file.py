"""The tools that a Python file offers."""

import inspect
import symtable
import sys
import traceback
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source, module_from_spec, spec_from_loader
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from toolscript.errors import ToolDefinitionError
from toolscript.tools.tool import Tool


def load_tools(path: str | PathLike[str]) -> list[Any]:
    """Import a file and return its `TOOLS` list, else the public functions and tools that it defines.

    The file may import its neighbours, as a script can. Any fault in it is a `ToolDefinitionError`.
    """
    path = Path(path)
    module = _import(path)
    if hasattr(module, "TOOLS"):
        if not isinstance(module.TOOLS, list | tuple):
            raise ToolDefinitionError(f"{path}: TOOLS must be a list, not {type(module.TOOLS).__name__}.")
        return list(module.TOOLS)
    if not (tools := _defined_in(module, path)):
        raise ToolDefinitionError(
            f"{path} has no tools. Define a public function in it, or a list named TOOLS."
        )
    return tools


def _import(path: Path) -> ModuleType:
    if not path.is_file():
        raise ToolDefinitionError(f"There is no tools file at {path}.")
    source = path.resolve()
    name = source.stem
    while name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    loader = SourceFileLoader(name, str(source))
    spec = spec_from_loader(name, cast(Any, loader))
    assert spec is not None
    sys.modules[name] = module = module_from_spec(spec)
    # Last, so that a neighbour such as `email.py` can't replace a module that toolscript imports later.
    if str(source.parent) not in sys.path:
        sys.path.append(str(source.parent))
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise ToolDefinitionError(_explain(path, str(source), error)) from error
    return module


def _explain(path: Path, source: str, error: BaseException) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source]
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename == source:
        lines, message = [error.lineno], error.msg
    place = f"{path}, line {lines[-1]}" if lines and lines[-1] else path
    return f"The tools file can't be loaded. {place}: {type(error).__name__}: {message}"


def _defined_in(module: ModuleType, path: Path) -> list[Any]:
    """A function that one of the tools wraps is left out, or it could be called without the tool's rules."""
    names = symtable.symtable(decode_source(path.read_bytes()), str(path), "exec").get_symbols()
    public = (name.get_name() for name in names if name.is_assigned() and not name.get_name().startswith("_"))
    values = list({id(value): value for value in map(vars(module).get, public)}.values())
    wrapped = {id(value._declared) for value in values if isinstance(value, Tool)}
    return [value for value in values if _is_tool(value, module) and id(value) not in wrapped]


def _is_tool(value: object, module: ModuleType) -> bool:
    if inspect.isclass(value):
        return False
    if isinstance(value, Tool) or type(value).__module__.startswith("anthropic.lib.tools"):
        return True
    return (
        callable(value) and inspect.isfunction(inspect.unwrap(value)) and value.__module__ == module.__name__
    )
