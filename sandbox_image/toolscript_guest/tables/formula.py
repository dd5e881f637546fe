"""The one way to put a live formula in a cell."""

from dataclasses import dataclass

from toolscript_guest.tables.errors import TableError


@dataclass(frozen=True, slots=True)
class Formula:
    """A formula as one types it in English Excel, such as `Formula("=SUM(B2:B9)")`.

    Any other value that starts with "=" is written as text.
    """

    text: str

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip().removeprefix("="):
            raise TableError(f'Formula takes text such as "=SUM(B2:B9)", not {self.text!r}.')
        object.__setattr__(self, "text", "=" + self.text.strip().removeprefix("="))

    def __str__(self) -> str:
        return self.text
