"""Running one program: check it, run it on the main thread, and end what it left going, as Python's exit would."""

import ast
import asyncio
import atexit
import gc
import inspect
import io
import linecache
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import CodeType, FrameType
from typing import Any

from toolscript_guest import failures, loop
from toolscript_guest.namespace import NOTHING, Namespace
from toolscript_guest.open_files import OpenFiles
from toolscript_guest.policy import check
from toolscript_guest.private import fill_in
from toolscript_guest.requests import Exchange

_VALUE = "__last_expression__"
_LEAST_RECURSION = 1000
_HERE = os.path.dirname(__file__)
# An interrupt raised in these could leave half a frame on the link, a loop that never runs again, or a
# package that can never be imported.
_UNINTERRUPTIBLE = (
    "<frozen importlib",
    os.path.dirname(asyncio.__file__),
    f"{_HERE}/link.py",
    f"{_HERE}/requests.py",
    f"{_HERE}/loop.py",
)
_VALUE_LENGTH = 100_000
_VALUE_COLUMNS = 60


class Runner:
    """Runs programs one after another, in one namespace and on one loop."""

    def __init__(self, exchange: Exchange) -> None:
        self.namespace = Namespace(exchange)
        self._exchange = exchange
        self._loop = loop.Loop()
        self._open_files = OpenFiles()
        self._exit_functions = _ExitFunctions()
        self._number = 0
        self._literals: dict[str, str] = {}
        self._interruptible = False
        self._interrupted_at = 0.0
        loop.install()
        threading.excepthook = failures.print_thread_failure

    def set_literals(self, literals: dict[str, str]) -> None:
        """Have these texts replaced in the next program's string literals."""
        self._literals = literals
        os.environ["POLARS_TABLE_WIDTH"] = "-1"  # A value that is wrapped could not be found and hidden.

    def run(self, source: str, policy: bool) -> tuple[str | None, list[str] | None]:
        """Return the text of the last expression, and the failure as `failures.describe` gives it."""
        self._interrupted_at = 0.0
        try:
            code = self._compile(source, policy)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            text = "".join(traceback.format_exception_only(error)).strip()
            return None, ["rejected", text[:4000], ""]
        if isinstance(code, list):
            return None, ["rejected", "\n".join(code), ""]
        self._begin()
        value = failure = None
        try:
            try:
                self._interruptible = True
                value = self._execute(code)
            finally:
                self._interruptible = False
                sys.setrecursionlimit(max(sys.getrecursionlimit(), _LEAST_RECURSION))
        except BaseException as error:
            failure = failures.describe(error)
        self._end()
        try:
            self._open_files.flush()
        except OSError as error:
            failure = failure or failures.describe(error)
        if failure and failure[0] == "memory":
            gc.collect()
        return value, failure

    def must_restart(self) -> bool:
        """Whether an interrupted program has left a thread or a process going, which only a kill ends."""
        if not self._interrupted_at:
            return False
        with suppress(OSError):  # there is no child, or there can be none
            os.waitpid(-1, os.WNOHANG)
            return True
        return not _wait_for_threads(0.3, daemons=True)

    def _compile(self, source: str, policy: bool) -> CodeType | list[str]:
        self._number += 1
        literals, self._literals = self._literals, {}
        name = f"{failures.PROGRAM_FILE} {self._number}>"
        linecache.cache[name] = (len(source), None, io.StringIO(source, newline=None).readlines(), name)
        tree = ast.parse(source, name)
        if literals:
            fill_in(tree, literals)
        if policy and (refusals := check(tree, source, self.namespace, self.namespace.variables)):
            return refusals
        if tree.body and isinstance(last := tree.body[-1], ast.Expr):
            target = ast.copy_location(ast.Name(_VALUE, ast.Store()), last)
            tree.body[-1] = ast.copy_location(ast.Assign([target], last.value), last)
        code: CodeType = compile(tree, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        return code

    def _begin(self) -> None:
        if self._loop.is_closed() or self._loop.is_running():
            self._loop = loop.Loop()
        asyncio.set_event_loop(self._loop)
        signal.signal(signal.SIGINT, self._interrupt)
        self._exchange.running, self._exchange.interrupted, self._exchange.unawaited = True, False, 0

    def _execute(self, code: CodeType) -> str | None:
        failure = text = None
        try:
            text = self._evaluate(code)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            failure = error
        self._exit_functions.run()  # not in the handler, or a failure of theirs would tell of this one too
        if failure is None:
            self._open_files.close_writers()
            return text
        try:
            raise failure
        finally:
            del failure  # It refers to this frame, and the cycle would keep the program's values alive.

    def _evaluate(self, code: CodeType) -> str | None:
        variables = self.namespace.variables
        variables.pop(_VALUE, None)
        try:
            result = eval(code, variables)
            if code.co_flags & inspect.CO_COROUTINE:
                self._loop.run_until_complete(result)
        except SystemExit as exit:
            if exit.code not in (None, 0):
                raise
        value = variables.pop(_VALUE, None)
        _wait_for_threads(float("inf"), daemons=False)
        return None if value is None or value is NOTHING else _last_expression_text(value)

    def _end(self) -> None:
        self._exchange.interrupted = False
        self._exit_functions.forget()  # those of a program that was stopped
        if not self._loop.is_running():  # on a thread that the program left going
            self._loop.end_program()
        self._exchange.end_program()

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        """The host repeats its signal, so one that comes at a bad moment can be let go."""
        if not self._interruptible or time.monotonic() - self._interrupted_at < 0.5:
            return
        if not _is_uninterruptible(frame):
            self._raise_interrupt()
        self._exchange.interrupted = True
        self._interrupted_at = self._interrupted_at or 1e-9
        if running := asyncio._get_running_loop():
            running.call_soon_threadsafe(lambda: self._exchange.interrupted and self._raise_interrupt())

    def _raise_interrupt(self) -> Any:
        self._exchange.interrupted = False
        self._interrupted_at = time.monotonic()
        raise KeyboardInterrupt


def _is_uninterruptible(frame: FrameType | None) -> bool:
    while frame is not None and not frame.f_code.co_filename.startswith(failures.PROGRAM_FILE):
        if frame.f_code.co_filename.startswith(_UNINTERRUPTIBLE):
            return True
        frame = frame.f_back
    return False


def _wait_for_threads(seconds: float, *, daemons: bool) -> bool:
    """Wait until no thread is at work, as Python does at its exit. A pool's idle worker doesn't count."""
    deadline = time.monotonic() + seconds
    while threading.active_count() > 1:
        at = sys._current_frames()
        threads = [t for t in threading.enumerate() if t is not threading.main_thread() and t.ident in at]
        if not any((daemons or not t.daemon) and not _is_idle(at[t.ident or 0]) for t in threads):
            break
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


def _is_idle(frame: FrameType) -> bool:
    return frame.f_code.co_name == "_worker" and frame.f_code.co_filename.endswith("futures/thread.py")


class _ExitFunctions:
    """Takes the place of `atexit`, to run a program's functions when it ends. Those of libraries never run."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]] = []
        self._register, self._unregister = atexit.register, atexit.unregister
        vars(atexit).update(register=self.register, unregister=self.unregister)

    def register(self, function: Callable[..., Any], /, *positional: Any, **keywords: Any) -> Any:
        if not sys._getframe(1).f_code.co_filename.startswith(failures.PROGRAM_FILE):
            return self._register(function, *positional, **keywords)
        self._waiting.append((function, positional, keywords))
        return function

    def unregister(self, function: Callable[..., Any], /) -> None:
        self._unregister(function)
        self._waiting[:] = [each for each in self._waiting if each[0] != function]

    def run(self) -> None:
        """The last first, as in Python, where one that fails is reported and doesn't stop the others."""
        while self._waiting:
            function, positional, keywords = self._waiting.pop()
            try:
                function(*positional, **keywords)
            except (Exception, SystemExit) as error:
                print(f"Exception in an atexit function:\n{failures.describe(error)[2]}", file=sys.stderr)

    def forget(self) -> None:
        self._waiting.clear()


def _last_expression_text(value: object) -> str:
    """The value's `repr`. Tables keep their columns, which their libraries would drop to fit a terminal."""
    try:
        with ExitStack() as wide:
            if isinstance(value, tuple) or hasattr(type(value), "columns"):
                _widen(wide)
            return repr(value)[:_VALUE_LENGTH]
    except Exception as error:  # as a script, the program would have succeeded
        return f"<{type(value).__name__}, whose repr raised {type(error).__name__}>"


def _widen(stack: ExitStack) -> None:
    if pandas := sys.modules.get("pandas"):
        stack.enter_context(
            pandas.option_context("display.max_columns", _VALUE_COLUMNS, "display.width", 10_000)
        )
    if polars := sys.modules.get("polars"):
        stack.enter_context(polars.Config(tbl_cols=_VALUE_COLUMNS, tbl_width_chars=10_000))
