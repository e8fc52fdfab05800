"""Decide once which language a text is written in, since the same signs differ between them."""

import re
from enum import Enum, auto

from matcalc.symbolic.reading.source import Source

MODULE = (
    r"\b(?:np|jnp|numpy|jax|torch|scipy|sp|special|linalg|la|LA|nn|functional|math|mc|matcalc)"
    r"\.(?=[A-Za-z])(?!T\b)"
    # F is torch.nn.functional, and not a matrix, before what is no method of an array.
    r"|\bF\.(?=\w*(?:lu|soft|log_|logs|sigm|tanh|loss|entropy|linear|normalize))"
)
"""A prefix that names a library."""

# The signs by which each dialect is recognised.
_PYTHON = (
    rf"@|{MODULE}|\b(?:None|keepdims?)\b|\bfor [\w, ]+ in\b"
    r"|[\w)\]]\.(?:[a-z]\w*\(|(?:shape|size|real|imag|m?H)\b)"
)
_PYTHON_SUBSCRIPT = r"[^\W\d]\w*\[(?:[\d\s,-]*\d|[\w\s,+*-]*:[\w\s,:+*-]*)\]|[)\]]\[-?\d+\]"
_PYTHON_OR_SYMPY = r"\*\*|\.m?T\b|\blen\(|\bdim\s*="
_MATLAB = r"\\|\.'|'fro'|\b(?:size|length|numel)\("
_MATLAB_LINE = r"(?m)@\(|(?<!\\)%|[\w)'];[ \t]*$"  # What surrounds a formula in a script.


class Dialect(Enum):
    PLAIN = auto()  # The notation that matcalc prints, with MATLAB's operators.
    MATLAB = auto()
    LATEX = auto()
    SYMPY = auto()  # Python's ** and .T, with * for the matrix product.
    PYTHON = auto()

    def operator(self, sign: str) -> str:
        """The operator of plain text that `sign` stands for."""
        if sign in ("*", "/") and self is Dialect.PYTHON:
            return f".{sign}"
        if sign == "/" and self is Dialect.SYMPY:
            return "./"
        return {"⊙": ".*", "⊘": "./"}.get(sign, sign)


def possible_dialects(source: Source, text: str) -> list[Dialect]:
    """The dialect of `text`, which is the formula within `source`; or two that it could be in."""
    has_sum = re.search(r"[∑∏Σ]|(?:sum|prod|\])_", text) or source.is_latex
    if re.search(_PYTHON, text) or (re.search(_PYTHON_SUBSCRIPT, text) and not has_sum):
        return [Dialect.PYTHON]
    if re.search(_PYTHON_OR_SYMPY, text):
        return [Dialect.SYMPY, Dialect.PYTHON]
    if source.is_latex:
        return [Dialect.LATEX]
    is_matlab = re.search(_MATLAB, text) or re.search(_MATLAB_LINE, source.typed)
    return [Dialect.MATLAB if is_matlab else Dialect.PLAIN]
