"""Reading the terminal's keyboard with no thread, which would outlive a cancelled question and take the next line.

`discard_typed()` drops what has been typed so far. `await read_line()` gives a line, or "" at the end of input.
"""

import asyncio
import os
import sys

if sys.platform == "win32":
    import msvcrt

    _POLL_SECONDS = 0.02  # Windows' event loop can't wait on a console.
    _BEFORE_A_SPECIAL_KEY = "\x00\xe0"
    _CTRL_C_OR_Z = "\x03\x1a"

    def discard_typed() -> None:
        while msvcrt.kbhit():
            msvcrt.getwch()

    async def read_line() -> str:
        line = ""
        while True:
            while not msvcrt.kbhit():
                await asyncio.sleep(_POLL_SECONDS)
            key = msvcrt.getwch()
            if key in _CTRL_C_OR_Z:
                return ""
            if key == "\r":
                _echo("\r\n")
                return f"{line}\n"
            if key in _BEFORE_A_SPECIAL_KEY:
                msvcrt.getwch()
            elif key == "\b" and line:
                line = line[:-1]
                _echo("\b \b")
            elif key.isprintable():
                line += key
                _echo(key)

    def _echo(text: str) -> None:
        for character in text:
            msvcrt.putwch(character)

else:
    import termios

    def discard_typed() -> None:
        termios.tcflush(0, termios.TCIFLUSH)

    async def read_line() -> str:
        loop, typed = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(0, typed.set)
        try:
            await typed.wait()
        finally:
            loop.remove_reader(0)
        return os.read(0, 4096).decode(errors="replace")
