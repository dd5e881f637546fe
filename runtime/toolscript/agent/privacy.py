"""`private=`: keeping the values of named columns and fields from the provider.

Each value that was seen is replaced with a placeholder in all that is sent, and a placeholder that comes back is
replaced with its value. This stops accidents. It doesn't stop a program that encodes a value on purpose.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any

from toolscript.agent.conversation import Block, text_block
from toolscript.durable.store import Store
from toolscript.errors import UsageError
from toolscript.prompts import prompt
from toolscript_guest.private import SHORTEST, PrivateValues

_PLACEHOLDER = re.compile(r"<[\w-]{1,40}:[0-9a-f]{12}>")
_CUT_SHORT = "<private, cut short>"
_OWN_TEXT = re.compile(f"{_PLACEHOLDER.pattern}|{_CUT_SHORT}")
_IDEOGRAPHS = "\u2e80-\U0010ffff"  # Such scripts put no spaces between words.
_TOKEN_START = re.compile(rf"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=[{_IDEOGRAPHS}])|(?=[{_IDEOGRAPHS}]))\S")
# Where pandas, polars, `reprlib`, a summary or a transcript has left something out.
_GAP = r"\.\.\.|…|\n\[… |\n…\n|\n\[[\d,]+ characters left out"
_BEFORE_A_GAP = re.compile(rf"(?={_GAP})")
_AFTER_A_GAP = re.compile(r"(?:(?<=[^\s(\[]\.\.\.)|(?<=…\]\n)|(?<=\n…\n)|(?<=left out\]\n))[^\s'\"]")
_END_OF_TEXT = re.compile(r"['\"](?!\w)|\n|$")
# Where `pprint` ends one piece of a long text, and begins the next.
_PPRINT_BREAK = re.compile(r"(?:(?<= )|(?<=\\[nrt]))['\"]\n +['\"]")
_NEEDS_ESCAPING = re.compile(r"[^ -~]|['\"\\]")
_LONG_START = 12
_LONGEST_CUT = 300


class Redactor:
    """The private values that an agent has seen, and the placeholders that stand for them.

    Finding them in a text takes a time that doesn't depend on how many there are.
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._given = {name.strip().lower() for name in names}
        self.names = set(self._given)
        """Those that were given, and those that a `run_dir` remembers."""
        self.files_searched: set[str] = set()
        self._names_found: set[str] = set()
        self._secret = secrets.token_hex(16)
        self._values: dict[str, tuple[str, str]] = {}
        """The name and value for each way in which a value may be printed, in lower case."""
        self._lengths: dict[str, set[int]] = {}
        """Their lengths, by their first characters."""
        self._long_starts: set[str] = set()
        self._placeholders: dict[str, str] = {}
        self._unsaved: list[tuple[str, list[str]]] = []
        self._problems: dict[str, str] = {}

    def names_unmatched(self) -> set[str]:
        return self._given - self._names_found

    # Learning

    def learn(self, texts: Mapping[str, Iterable[str]], not_text: Iterable[str], where: str) -> None:
        """Take up values by name. If a name held anything but text, nothing more may be sent."""
        self._names_found.update(texts)
        for name, values in texts.items():
            if new := [value for value in map(str.strip, values) if self._add(name, value)]:
                self._unsaved.append((name, new))
        for name in not_text:
            self._problems[name] = (
                f"private can't hide {name!r} in {where}: it holds numbers, dates or other values that aren't text, "
                "and a program could print them in any form. Leave it out of private, or out of the data."
            )

    def note_files_searched(self, names: Iterable[str]) -> None:
        self.files_searched.update(names)

    def forget_files(self, names: Iterable[str]) -> None:
        self.files_searched.difference_update(names)

    def learn_from_result(self, tool: str, result: Any) -> None:
        found = PrivateValues(self.names)
        found.add(result)
        self.learn(found.texts, found.not_text, f"the result of {tool}")

    def _add(self, name: str, value: str) -> bool:
        if len(value) < SHORTEST or (lower := _lower(value)) in self._values:
            return False
        forms = [lower, *map(_lower, _escaped(value))] if _NEEDS_ESCAPING.search(value) else [lower]
        for form in forms:
            self._values.setdefault(form, (name, value))
            self._lengths.setdefault(form[:SHORTEST], set()).add(len(form))
            self._long_starts.add(form[:_LONG_START])
        return True

    # On the way to the provider

    def hide(self, text: str) -> str:
        """Replace each private value that stands as a whole token. Raises `UsageError` if some can't be hidden."""
        for problem in self._problems.values():
            raise UsageError(problem)
        if not self._values:
            return text
        parts: list[str] = []
        done, text = 0, _PPRINT_BREAK.sub("", text)
        for start, end, replacement in self._find(text):
            parts += text[done:start], replacement
            done = end
        return "".join(parts) + text[done:]

    def hide_in_blocks(self, blocks: list[Block]) -> list[Block]:
        """The content of a user's message, as it may be sent. A picture could show anything, so it stays out."""
        return [self._hide_in_block(block) for block in blocks]

    def _hide_in_block(self, block: Block) -> Block:
        match block["type"]:
            case "tool_result":
                return block | {"content": self.hide_in_blocks(block["content"])}
            case "image" | "document":
                return text_block(prompt("picture_is_private"))
            case "text":
                return block | {"text": self.hide(block["text"])}
        return {key: item if key == "type" else map_texts(item, self.hide) for key, item in block.items()}

    def _find(self, text: str) -> Iterator[tuple[int, int, str]]:
        lower, done = _lower(text), 0
        gaps = [gap.start() for gap in _BEFORE_A_GAP.finditer(text)][::-1]
        after_gaps = {rest.start() for rest in _AFTER_A_GAP.finditer(text)}
        for token in _TOKEN_START.finditer(text):
            if (start := token.start()) < done:
                continue
            while gaps and gaps[-1] <= start:
                gaps.pop()
            if own := _OWN_TEXT.match(text, start):
                done = own.end()
            elif end := self._end_of_value(lower, start):
                yield start, (done := end), self._placeholder(text[start:end], lower[start:end])
            elif gaps and gaps[-1] - start < _LONGEST_CUT and self._begins_a_value(lower[start : gaps[-1]]):
                yield start, (done := gaps[-1]), _CUT_SHORT
            elif start in after_gaps or self._is_long_start(lower[start : start + _LONG_START]):
                # The end of any value, or the start of one that was cut with no mark.
                yield start, (done := self._end_of_fragment(text, lower, start)), _CUT_SHORT

    def _is_long_start(self, part: str) -> bool:
        return len(part) == _LONG_START and part in self._long_starts

    def _end_of_fragment(self, text: str, lower: str, start: int) -> int:
        """Where the line or the quoted text ends, or else where the next whole value begins."""
        limit = min(len(text), start + _LONGEST_CUT)
        end = next(found.start() for found in _END_OF_TEXT.finditer(text, start + 1, limit))
        tokens = (token.start() for token in _TOKEN_START.finditer(text, start + 1, end))
        return next((at for at in tokens if self._end_of_value(lower, at) or _OWN_TEXT.match(text, at)), end)

    def _end_of_value(self, lower: str, start: int) -> int:
        for length in sorted(self._lengths.get(lower[start : start + SHORTEST], ()), reverse=True):
            end = start + length
            ends_a_token = length >= _LONG_START or not _is_one_word(lower[end - 1 : end + 1])
            if end <= len(lower) and ends_a_token and lower[start:end] in self._values:
                return end
        return 0

    def _begins_a_value(self, part: str) -> bool:
        """It may say yes to a text that only starts like one."""
        if len(part) >= _LONG_START and part[:_LONG_START] not in self._long_starts:
            return False
        return max(self._lengths.get(part[:SHORTEST], [0])) > len(part)

    def _placeholder(self, seen: str, lower: str) -> str:
        name, value = self._values[lower]
        value = seen if seen.lower() == value.lower() else value  # Two values may differ only in case.
        digest = hashlib.blake2b(
            value.encode(errors="surrogatepass"), digest_size=6, key=self._secret.encode()
        )
        label = re.sub(r"\W+", "-", name)[:40]
        self._placeholders[placeholder := f"<{label}:{digest.hexdigest()}>"] = value
        return placeholder

    # On the way back

    def reveal(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: self._placeholders.get(found[0], found[0]), text)

    def reveal_in_json(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: json.dumps(self.reveal(found[0]))[1:-1], text)

    def values_in(self, text: str) -> dict[str, str]:
        """The value of each placeholder in the text."""
        return {
            each: self._placeholders[each]
            for each in _PLACEHOLDER.findall(text)
            if each in self._placeholders
        }

    def around(self, ask: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        """Wrap a function that sends its keyword arguments to the provider, and returns the answer."""

        async def ask_privately(**arguments: Any) -> Any:
            hidden = {name: map_texts(value, self.hide) for name, value in arguments.items()}
            return map_texts(await ask(**hidden), self.reveal)

        return ask_privately if self.names else ask

    # In a run_dir

    def snapshot(self) -> dict[str, Any]:
        return {
            "names": sorted(self.names),
            "found": sorted(self._names_found),
            "searched": sorted(self.files_searched),
            "problems": self._problems,
            "secret": self._secret,
            "placeholders": self._placeholders,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """A name that couldn't be hidden is remembered only while it is still given."""
        problems = snapshot["problems"]
        self._problems |= {name: problems[name] for name in self._given & problems.keys()}
        self.names.update(name for name in snapshot["names"] if name not in problems)
        self._names_found.update(snapshot["found"])
        self.files_searched = set(snapshot["searched"] if self.names <= set(snapshot["names"]) else ())
        self._secret = snapshot["secret"]
        self._placeholders |= snapshot["placeholders"]

    def load_values(self, store: Store) -> None:
        """Take up the values in a journal. Those that it lacks will be saved there. Blocks."""
        stored = set()
        for name, values in store.values("private"):
            stored.update(values)
            for value in values:
                self._add(name, value)
        lacking: dict[str, dict[str, None]] = {}
        for name, value in self._values.values():
            if value not in stored:
                lacking.setdefault(name, {})[value] = None
        self._unsaved = [(name, list(values)) for name, values in lacking.items()]

    def save_values(self, store: Store) -> None:
        while self._unsaved:
            store.add("private", list(self._unsaved[-1]))
            self._unsaved.pop()


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON data with each text changed, keys too."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    if isinstance(value, dict):
        return {map_texts(key, change): map_texts(item, change) for key, item in value.items()}
    return value


def _lower(text: str) -> str:
    """In lower case and on one line, as a text may be wrapped. Each character keeps its place: "İ" would become two."""
    return text.replace("İ", "i").replace("\n", " ").lower()


def _is_one_word(pair: str) -> bool:
    return len(pair) == 2 and pair.isalnum() and max(pair) < _IDEOGRAPHS[0]


def _escaped(value: str) -> set[str]:
    """The value as Python, JSON, CSV and pandas print it."""
    quoted = [
        repr(value),
        repr(f"'\"{value}")[3:],
        ascii(value),
        repr(value.encode(errors="replace"))[1:],
        json.dumps(value),
        json.dumps(value, ensure_ascii=False),
    ]
    one_line = value.replace("\n", "\\n").replace("\t", "\\t").replace("\r", "\\r")
    return {*(text[1:-1] for text in quoted), value.replace('"', '""'), one_line}
