"""Text that is being rewritten, and that remembers where the user typed each character."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from matcalc.errors import ParseError

Pieces = Sequence[str | int]
"""A replacement: new text, and the numbers of the groups to keep."""

_SHOWN = 45  # Characters on each side of a caret.


@dataclass(frozen=True)
class Source:
    """`text[i]` came from `typed[origins[i]]`. One more origin marks the end."""

    typed: str
    text: str
    origins: Sequence[int]
    is_latex: bool = False
    styles: dict[int, str] = field(default_factory=dict)  # Such as "bold", by place in `typed`.
    upright: set[int] = field(default_factory=set)  # The places of letters in an \operatorname.

    def add_style(self, places: Iterable[int], style: str) -> None:
        for place in set(places):
            self.styles[place] = f"{self.styles.get(place, '')} {style}".strip()

    def rewrite(
        self, pattern: str, replacement: Pieces | Callable[["Source", re.Match[str]], Pieces]
    ) -> "Source":
        """Replace each match of `pattern`."""
        parts: list[str] = []
        origins: list[int] = []
        done = 0
        for match in re.finditer(pattern, self.text):
            parts.append(self.text[done : match.start()])
            origins += self.origins[done : match.start()]
            for piece in replacement(self, match) if callable(replacement) else replacement:
                if isinstance(piece, str):
                    parts.append(piece)
                    origins += [self.origins[match.start()]] * len(piece)
                else:
                    parts.append(match[piece] or "")
                    origins += self.origins[slice(*match.span(piece))]
            done = match.end()
        if not parts:
            return self
        origins += self.origins[done:]
        return replace(self, text="".join(parts) + self.text[done:], origins=origins)

    def part(self, start: int, end: int | None = None) -> "Source":
        """A stretch of the text, without the spaces around it."""
        stretch = self.text[start:end]
        text = stretch.strip()
        start += len(stretch) - len(stretch.lstrip())
        origins = list(self.origins[start : start + len(text)])
        origins.append(origins[-1] + 1 if text else self.origins[start])
        return replace(self, text=text, origins=origins)

    def error(self, at: int, message: str) -> ParseError:
        """An error that points at `text[at]`."""
        return ParseError(point(self.typed, self.origins[at], message))


def point(typed: str, place: int, message: str) -> str:
    """The message, then the line that the user typed, then a caret under `typed[place]`."""
    before = typed[:place].rpartition("\n")[2]
    after = typed[place:].partition("\n")[0]
    before = "..." + before[-_SHOWN:] if len(before) > _SHOWN else before
    after = after[:_SHOWN] + "..." if len(after) > _SHOWN else after
    before, after = _printable(before), _printable(after)
    width = sum(
        1 + (unicodedata.east_asian_width(character) in "WF")
        for character in before
        if not unicodedata.combining(character)
    )
    return f"{message}\n    {(before + after).rstrip()}\n    {' ' * width}^"


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " * c.isspace() for c in text)


def nested(brackets: str, depth: int = 6) -> str:
    """A pattern for a pair of `brackets` and all within them."""
    opening, closing = map(re.escape, brackets)
    inner = f"|{nested(brackets, depth - 1)}" if depth else ""
    return rf"{opening}(?:[^{opening}{closing}]{inner})*+{closing}"
