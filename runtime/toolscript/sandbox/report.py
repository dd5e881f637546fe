"""What the worker says about a program that has ended. It is validated before the host uses it."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from toolscript.sandbox.link import LinkBroken
from toolscript.tools.content import encodable
from toolscript_guest.output import SENT_BYTES
from toolscript_guest.workspace import MOST_FILES

Text = Annotated[str, BeforeValidator(lambda text: encodable(text[:200_000]) if type(text) is str else None)]
End = Annotated[bytes, Field(max_length=SENT_BYTES, strict=True)]
# File names may hold lone surrogates, which pydantic's `str` refuses.
Name = Annotated[Any, AfterValidator(lambda name: name if type(name) is str else "")]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Listing = Annotated[dict[Name, tuple[Count, int]], Field(max_length=MOST_FILES + 1)]


class Printout(NamedTuple):
    """Both ends of an output stream, its whole size, and where the rest is in the sandbox."""

    head: End = b""
    tail: End = b""
    size: Count = 0
    path: Text | None = None

    def text(self) -> str:
        missing = self.size - len(self.head) - len(self.tail)
        gap = f"\n[… {missing:,} bytes cut …]\n".encode() if missing > 0 else b""
        return (self.head + gap + self.tail).decode(errors="replace")


class Report(BaseModel, frozen=True):
    stdout: Printout = Printout()
    stderr: Printout = Printout()
    files: Listing | None = None
    notes: Annotated[list[Text], Field(max_length=1000)] = []
    value: Text | None = None
    error: tuple[Literal["rejected", "exception", "memory", "limit"], Text, Text] | None = None
    unawaited: Annotated[int, Field(lt=2**63)] = 0
    must_restart: bool = False

    @classmethod
    def of(cls, answer: Any) -> "Report":
        try:
            return cls.model_validate(answer)
        except ValidationError:
            raise LinkBroken("a malformed report") from None
