"""What a check found, as data, as text and as a notebook display."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from html import escape
from typing import Any, Literal

import numpy as np

from matcalc.symbolic.formula import Formula

Verdict = Literal["right", "wrong", "undecided"]

_MARKS = {"right": "✓", "wrong": "✗", "undecided": "?"}
_ENTRIES_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The outcome of `check` or `equivalent`. It is true only if the verdict is "right".

    Attributes:
        verdict: "right", "wrong" or "undecided".
        message: The diagnosis, or the reason why there is no decision.
        mistake: For a wrong claim, a label such as "sign", "factor", "transpose" or
            "missing-term"; docs/checking.md lists them. Otherwise None.
        reference: What the claim was compared with: autodiff, finite differences or, for an
            equation, direct evaluation.
        point: Values that reproduce a wrong verdict: a tuple for `claimed(*point)`, or for a
            formula a dict for `claimed(**point)`.
        keywords: The keyword arguments that go with such a tuple.
        leaf: The name of the array at fault, such as "params['W']".
        claimed: The claim for that array at `point`.
        expected: The reference for that array. With finite differences, entries that were not
            measured are NaN, unless they follow from a repair such as a change of sign.
        mask: True at the entries found wrong. None when the shapes differ, or none was located.
        factor: The constant that a claim is too large by, for "sign" and "factor".
        derivative: The right derivative, when a claim about a formula or a JAX function is wrong.
        repair: A formula claim with its one slip mended, or None.
        condition: The sentence that says under what assumption a wrong claim is right, or None.
        pinned: The names of the arguments that were not moved.
        symmetric: The names of the matrices that were kept symmetric.
        points_tried: The number of points at which the two were compared.
        calls: The number of times that a function f was evaluated. It is 0 for a formula.
        notes: Remarks that do not change the verdict, such as what was skipped or only sampled.
        details: Labelled lines, such as how the formulas were read.
    """

    verdict: Verdict
    message: str
    mistake: str | None = None
    reference: str = ""
    point: Any = None
    keywords: Mapping[str, Any] = field(default_factory=dict)
    leaf: str | None = None
    claimed: np.ndarray | None = None
    expected: np.ndarray | None = None
    mask: np.ndarray | None = None
    factor: float | None = None
    derivative: Formula | None = None
    repair: Formula | None = None
    condition: str | None = None
    pinned: tuple[str, ...] = ()
    symmetric: tuple[str, ...] = ()
    points_tried: int = 0
    calls: int = 0
    notes: tuple[str, ...] = ()
    details: tuple[tuple[str, str], ...] = ()

    def __bool__(self) -> bool:
        return self.verdict == "right"

    @property
    def _headline(self) -> str:
        return f"{self.verdict} ({self.mistake})" if self.mistake else self.verdict

    def _rows(self) -> Iterator[tuple[str, str]]:
        yield from self.details
        for entry in self._wrong_entries():
            yield "entry", entry
        yield from (("note", note) for note in self.notes)
        if self.reference:
            points = f"{self.points_tried} point{'s' * (self.points_tried != 1)}"
            calls = f", in {self.calls:,} calls of f" * bool(self.calls)
            yield "reference", f"{self.reference}, at {points}{calls}"
        if self.pinned:
            yield "pinned", ", ".join(self.pinned)
        if self.symmetric:
            yield "symmetric", ", ".join(self.symmetric)

    def _changes(self) -> dict[str, list[tuple[str, bool]]]:
        """The text of the claim and of its repair, as (piece, differs) pairs for highlighting."""
        rows = dict(self.details)
        if self.repair is None or "mended" not in rows:
            return {}
        claim = "claim" if "claim" in rows else "right"  # An equation's claim is its right side.
        old, new = (re.findall(r"\w+|\.[*/^]|.", rows[label]) for label in (claim, "mended"))
        steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        return {
            claim: [("".join(old[i:j]), step != "equal") for step, i, j, _, _ in steps],
            "mended": [("".join(new[i:j]), step != "equal") for step, _, _, i, j in steps],
        }

    def _wrong_entries(self) -> Iterator[str]:
        if self.mask is None or self.claimed is None or self.expected is None:
            return
        wrong = np.flatnonzero(self.mask)
        claimed, expected = self.claimed.ravel()[wrong], self.expected.ravel()[wrong]
        with np.errstate(all="ignore"):
            gaps = np.nan_to_num(np.abs(claimed - expected), nan=np.inf)
        for k in np.argsort(-gaps, kind="stable")[:_ENTRIES_SHOWN]:
            index = [int(i) for i in np.unravel_index(wrong[k], self.mask.shape)]
            digits = _digits_to_tell_apart(claimed[k], expected[k])
            where = f"{index} " if index else ""
            yield f"{where}claimed {claimed[k]:.{digits}g}, expected {expected[k]:.{digits}g}"

    def __repr__(self) -> str:
        """One line, since that is what pytest shows of a failed `assert check(...)`."""
        return f"{self._headline}: {self.message}"

    def __str__(self) -> str:
        rows, changes = list(self._rows()), self._changes()
        lines = [repr(self)]
        width = max((len(label) for label, _ in rows), default=0) + 1
        for label, text in rows:
            lines.append(f"  {label + ':':{width}} {text}")
            pieces = changes.get(label, [])
            if carets := "".join(" ^"[changed] * len(piece) for piece, changed in pieces).rstrip():
                lines.append(f"  {'':{width}} {carets}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        # No colour is set, so that the page's theme shows through. The classes and the
        # code elements stop MathJax from reading a user's dollar signs as mathematics.
        cell = "text-align:left;padding:1px 12px 1px 0"
        marked = {
            label: "".join(
                f"<mark>{escape(piece)}</mark>" if changed and piece else escape(piece)
                for piece, changed in pieces
            )
            for label, pieces in self._changes().items()
        }
        rows = "".join(
            f'<tr style="background:none"><td style="{cell};opacity:.7">{escape(label)}</td>'
            f'<td style="{cell}"><code style="background:none;color:inherit;white-space:pre-wrap">'
            f"{marked.get(label) or escape(text)}</code></td></tr>"
            for label, text in self._rows()
        )
        return (
            '<div class="tex2jax_ignore mathjax_ignore" '
            'style="border-left:4px solid currentColor;padding:4px 12px">'
            f"<b>{_MARKS[self.verdict]} {escape(self._headline)}</b> "
            f"{escape(self.message).replace('$', '<span>$</span>')}"
            f'<table style="margin:6px 0 0;border:none">{rows}</table></div>'
        )


def _digits_to_tell_apart(a: complex, b: complex) -> int:
    """One more significant digit than it takes to show a difference, and at least six."""
    return next((d for d in range(6, 17) if f"{a:.{d - 1}g}" != f"{b:.{d - 1}g}"), 17)
