"""Every error that input can cause."""


class Error(Exception):
    """Bad input, or a missing tool. The message names the place and the cause."""


class ParseError(Error):
    """Text that does not parse or has no type. Lines and columns count from 1."""

    def __init__(self, cause: str, text: str, offset: int, source: str = "") -> None:
        super().__init__(cause, text, offset, source)
        self.cause, self.text, self.offset, self.source = cause, text, offset, source
        self.line = text.count("\n", 0, offset) + 1
        self.column = offset - text.rfind("\n", 0, offset)

    def __str__(self) -> str:
        row = self.text.split("\n")[self.line - 1].rstrip()
        start = max(0, self.column - 50)
        shown = "".join(map(_visible, row[start : start + 90]))
        place = f"{self.source}:" if self.source else ""
        excerpt = f"  {shown}\n  {' ' * (self.column - 1 - start)}^"
        return f"{place}{self.line}:{self.column}: {self.cause}\n{excerpt}"


def _visible(character: str) -> str:
    """A NUL or a byte-order mark would not show, and an escape would steer the terminal."""
    return character if character.isprintable() else " " if character.isspace() else "\ufffd"


class Contradiction(Error):
    """No point satisfies the ranges and assumptions."""


class Undefined(Error):
    """An evaluation divided by zero or shifted by a negative count."""
