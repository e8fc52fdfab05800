"""Read a declaration such as "matrix(m,n)" or "vector(n) -> scalar"."""

import difflib
import re
from collections.abc import Callable

from matcalc.errors import FormulaError
from matcalc.symbolic.expression.nodes import Kind, Symbol
from matcalc.symbolic.expression.sizes import Shape, Size
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.identifiers import checked_size

_SIZE_COUNTS: dict[Kind, int] = {
    "scalar": 0,
    "vector": 1,
    "matrix": 2,
    "tensor": 3,
    "symmetric": 1,
    "spd": 1,
    "hermitian": 1,
}
_FORMS = (
    "scalar, vector(n), matrix(m,n), tensor(b,m,n), any of these after complex, symmetric(n), "
    "spd(n), hermitian(n), or for a function vector(n) -> scalar; the sizes may be left off"
)


def declared_symbol(name: str, declaration: object, new_size: Callable[[], Size]) -> Symbol:
    """The symbol that is declared. `new_size` gives a placeholder for a size that is left off."""
    if isinstance(declaration, Formula) and declaration.node.op == "symbol":
        return declaration.node.detail._replace(name=name)
    if isinstance(declaration, Symbol):  # As in parse(text, **formula.symbols).
        return declaration._replace(name=name)
    if not isinstance(declaration, str):
        raise FormulaError(
            f"{name}= takes a declaration, not a value of type {type(declaration).__name__}. "
            f"Write {_FORMS}. Values go in the call to the formula."
        )

    def array(text: str) -> tuple[Kind, Shape]:
        parts = re.fullmatch(r"\s*(\w+)\s*(?:\(([^()]*)\))?\s*", text)
        word = parts[1].lower() if parts else text
        kind = next((kind for kind in _SIZE_COUNTS if kind == word), None)
        sizes = re.split("[,×]", parts[2]) if parts and (parts[2] or "").strip() else []
        count = 3 if kind == "tensor" and len(sizes) > 3 else len(sizes)
        if kind is None or count not in (0, _SIZE_COUNTS[kind]):
            close = [] if kind else difflib.get_close_matches(word[:20], _SIZE_COUNTS, 1, 0.5)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise FormulaError(
                f"Cannot read the declaration {name}={declaration[:60]!r}.{hint} Write {_FORMS}."
            )
        shape = [*map(checked_size, sizes)] or [new_size() for _ in range(_SIZE_COUNTS[kind])]
        return kind, tuple(shape * 2 if Symbol(name, kind, ()).self_adjoint else shape)

    arguments, arrow, value = re.sub("→|↦", "->", declaration).rpartition("->")
    if not arrow:
        plain = re.sub(r"(?i)^\s*complex\b(?!\s*(?:sym|spd))", "", value)
        kind, shape = array(plain or "scalar")
        return Symbol(name, kind, shape, is_complex=plain != value or kind == "hermitian")
    takes = tuple(array(text)[1] for text in re.split(r",(?![^()]*\))", arguments))
    return Symbol(name, "function", array(value)[1], takes)
