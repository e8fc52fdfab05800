"""The table that a fit's `summary()` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

from matcalc.arrays import Array

_MOST_ROWS_SHOWN = 200
_RULE = "1px solid rgba(128,128,128,0.5)"  # Grey reads on light and dark backgrounds alike.


@dataclass(frozen=True)
class Table:
    """Numbers with a label for each row and each column."""

    caption: str
    labels: Sequence[str]
    columns: dict[str, Array]

    def cells(self) -> list[list[str]]:
        """The header and the rows as text. A very long table is cut short."""
        values = np.column_stack(list(self.columns.values()))
        shown = zip(self.labels[:_MOST_ROWS_SHOWN], values, strict=False)
        rows = [[label, *map(_number, row)] for label, row in shown]
        if (hidden := len(values) - len(rows)) > 0:
            rows.append([f"and {hidden} more", *[""] * len(self.columns)])
        return [[self.caption, *self.columns], *rows]


@dataclass(frozen=True, repr=False)
class Summary:
    """A fit's figures. It prints as text, and shows as a table in a notebook."""

    title: str
    facts: dict[str, object]
    tables: Sequence[Table]

    def _facts(self) -> list[str]:
        return [f"{name}: {_number(value)}" for name, value in self.facts.items()]

    def __repr__(self) -> str:
        lines = [self.title, *self._facts()]
        for table in self.tables:
            cells = [[_printable(cell) for cell in row] for row in table.cells()]
            first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
            lines.append("")
            for label, *numbers in cells:
                lines.append("  ".join([label.ljust(first), *map(str.rjust, numbers, widths)]))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{escape(self.title)}</b><br>{'<br>'.join(map(escape, self._facts()))}</p>"]
        for table in self.tables:
            header, *rows = table.cells()
            body = "".join(_html_row(row, "td") for row in rows)
            parts.append(
                f"<table><thead>{_html_row(header, 'th')}</thead><tbody>{body}</tbody></table>"
            )
        # These classes stop a notebook from typesetting a name that has dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html_row(cells: Sequence[str], tag: str) -> str:
    aligned = zip(cells, ["left", *["right"] * (len(cells) - 1)], strict=True)
    style = f"padding:2px 8px;border-bottom:{_RULE};text-align"
    return "<tr>{}</tr>".format(
        "".join(f'<{tag} style="{style}:{side}">{escape(cell)}</{tag}>' for cell, side in aligned)
    )


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _number(value: object) -> str:
    if isinstance(value, str):
        return value
    array = np.asarray(value)
    if array.dtype.kind == "b":
        return "yes" if array else "no"
    return ", ".join(f"{x:,}" if array.dtype.kind in "iu" else f"{x:.6g}" for x in array.ravel())
