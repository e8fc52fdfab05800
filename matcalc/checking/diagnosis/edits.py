"""The single edits that may mend a formula: each undoes one kind of slip at one place."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

from matcalc.checking.drafts import Draft, draft_of, leaf
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.sizes import named_size
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.functions import FUNCTIONS

Rewrites: TypeAlias = Iterator[Draft]

_PRODUCTS = ("matmul", "mul", "div")
_MOST_FACTORS = 40
_SMALL_INTEGER = 4  # The largest denominator and size of a fraction that a claim may be off by.


class Edit(NamedTuple):
    """A kind of slip: its label, its message, and the rewrites of a subexpression that undo it."""

    label: str
    sentence: str
    rewrites: Callable[[Draft], Rewrites]


def _of(op: str, *args: Draft) -> Draft:
    return Draft(op, args)


def _number(value: int | Fraction) -> Draft:
    return leaf(nodes.number(value))


def _value(part: Draft) -> Fraction | None:
    return part.detail.value if part.op == "leaf" else None


def _toggled(op: str, part: Draft) -> Draft:
    """Remove an outer `op`, or add it if there is none."""
    return part.args[0] if part.op == op else _of(op, part)


def _factors(part: Draft) -> list[Draft]:
    """The factors of a product that is written A*B*C."""
    return [*_factors(part.args[0]), part.args[1]] if part.op == "matmul" else [part]


def _product(factors: Sequence[Draft]) -> Draft:
    return reduce(partial(_of, "matmul"), factors)


def _splits(part: Draft) -> Iterator[tuple[list[Draft], list[Draft]]]:
    factors = _factors(part)
    return ((factors[:k], factors[k:]) for k in reversed(range(1, len(factors))))


def _transposes(part: Draft) -> Rewrites:
    yield _toggled("transpose", part)
    for before, after in _splits(part):
        yield _product([*before, _of("transpose", _product(after))])


def _conjugates(part: Draft) -> Rewrites:
    if part.op == "conj" or (part.op == "leaf" and part.detail.is_complex):
        yield _toggled("conj", part)


def _moved_transposes(part: Draft) -> Rewrites:
    if part.op == "transpose" and part.args[0].op == "matmul":
        yield _product([_toggled("transpose", factor) for factor in _factors(part.args[0])])
    for before, (first, *rest) in _splits(part):
        if (before[-1].op == "transpose") != (first.op == "transpose"):
            pair = [_toggled("transpose", factor) for factor in (before[-1], first)]
            yield _product([*before[:-1], *pair, *rest])


def _inverses(part: Draft) -> Rewrites:
    if _value(part) is not None:
        return
    if part.op in _PRODUCTS:
        for op in ("matmul", "mul") if part.op == "div" else ("div",):
            yield _of(op, *part.args)
    if part.op == "solve":
        yield _of("matmul", *part.args)
    yield _toggled("inv", part)
    yield _of("div", _number(1), part)


def _powers(part: Draft) -> Rewrites:
    if _value(part) is not None:
        return
    if part.op not in ("pow", "matpow"):
        yield from (_of(op, part, _number(k)) for k in (2, 3) for op in ("pow", "matpow"))
        yield _toggled("sqrt", part)
        return
    base, exponent = part.args
    yield base
    if (value := _value(exponent)) is None:
        yield from (_of(part.op, base, _of(op, exponent, _number(1))) for op in ("sub", "add"))
        yield from (_of(part.op, base, exponent.args[0]) for _ in exponent.args[:1])
        return
    others = [value - 1, value + 1, -value, 2 * value, value / 2, value - 2, value + 2]
    for other in others:
        if other and (part.op == "pow" or other.denominator == 1):
            yield _of(part.op, base, _number(other))


def _orders(part: Draft) -> Rewrites:
    if part.op in ("kron", "outer"):
        yield _of(part.op, *part.args[::-1])
    if part.op != "matmul":
        return
    # A sign or a number in front stays there.
    first, *rest = _factors(part)
    front = [first] if _value(first) is not None else []
    is_negated = first.op == "neg"
    factors = rest if front else [first.args[0] if is_negated else first, *rest]
    *others, last = factors
    orders = [
        [*others[:k], last, *others[k + 1 :], others[k]] for k in reversed(range(len(others)))
    ]
    orders += [[*others[:k], last, *others[k:]] for k in range(len(others))]
    for head, *tail in (*orders, [*factors[1:], factors[0]], factors[::-1]):
        yield _product([*front, _of("neg", head) if is_negated else head, *tail])


def _elementwise(part: Draft) -> Rewrites:
    other = {"matmul": "mul", "mul": "matmul", "matpow": "pow", "pow": "matpow"}.get(part.op)
    is_whole = part.op == "pow" and (value := _value(part.args[1])) and value.denominator == 1
    if other and (part.op != "pow" or is_whole):
        yield _of(other, *part.args)
    for before, after in _splits(part):
        for k in range(len(before)):
            yield _product([*before[:k], _of("mul", _product(before[k:]), _product(after))])


def _negated(part: Draft) -> Draft:
    """Minus a term, with the sign where a person would put it."""
    if (value := _value(part)) is not None:
        return _number(-value)
    if part.op in _PRODUCTS:
        return _of(part.op, _negated(part.args[0]), part.args[1])
    return _of("sub", *part.args[::-1]) if part.op == "sub" else _toggled("neg", part)


def _signs(part: Draft) -> Rewrites:
    if part.op in ("add", "sub"):
        yield _of("sub" if part.op == "add" else "add", *part.args)
    if part.op == "sub":
        yield _negated(part)
    for k, arg in enumerate(part.args):
        if part.op not in (*_PRODUCTS, "neg", "transpose", "matpow"):
            yield Draft(part.op, (*part.args[:k], _negated(arg), *part.args[k + 1 :]), part.detail)


def _chains(factors: Sequence[Draft], part: Draft) -> Rewrites:
    """The part times one of these factors, in each place where the chain rule could put it."""
    if _value(part) not in (None, 1):
        return
    own = _factors(part)
    front = own[1:] and _value(own[0]) is not None  # A number in front stays there.
    for factor in factors:
        if _value(part) == 1:
            yield factor
        yield _product([own[0], factor, *own[1:]] if front else [factor, *own])
        yield from (_of(op, part, factor) for op in _PRODUCTS)
        yield _product([_of("diag", factor), *_factors(part)])
        yield _of("matmul", part, _of("diag", factor))
        for before, after in _splits(part):
            if after[1:]:
                yield _product([*before, _of("mul", _product(after), factor)])


def edits(factors: Callable[[], Sequence[Draft]]) -> Iterator[Edit]:
    """Each kind of slip, in the order in which they are tried."""
    yield Edit("transpose", "A transpose is missing, or there is one too many.", _transposes)
    yield Edit("conjugate", "A conjugate is missing, or there is one too many.", _conjugates)
    yield Edit("inverse", "An inverse is missing, or there is one too many.", _inverses)
    yield Edit("power", "A power is wrong.", _powers)
    yield Edit("order", "Factors are in the wrong order.", _orders)
    yield Edit("transpose", "A transpose is on the wrong factor.", _moved_transposes)
    yield Edit("elementwise", "Elementwise and matrix operations are mixed up.", _elementwise)
    yield Edit("sign", "One term has the wrong sign.", _signs)
    yield Edit("chain", "A factor of the chain rule is missing.", partial(_chains, factors()))


def rescalings(root: Draft, factor: float, sizes: dict[str, int]) -> Rewrites:
    """Forms of the claim divided by `factor`, using a small fraction and at most one size."""
    if factor == -1:
        yield _negated(root)
    options = [(root, 1.0)]
    for name, length in sizes.items():
        size = leaf(nodes.size_number(named_size(name)))
        options.append((_of("div", root, size), 1 / length))
        options.append((_product([size, *_factors(root)]), length))
    for draft, applied in options:
        rest = Fraction(1 / (factor * applied)).limit_denominator(_SMALL_INTEGER)
        if rest and abs(rest) <= _SMALL_INTEGER:
            factors = _factors(draft)
            if (coefficient := _value(factors[0])) is not None:
                rest *= coefficient
                del factors[0]
            yield _product(factors if rest == 1 and factors else [_number(rest), *factors])


def chain_factors(f: Formula, wrt: str, derive: Callable[[], Formula | None]) -> list[Draft]:
    """The factors that a claim may have left out.

    For sum(sin(A*x)) they are A, cos(A*x), sin(A*x) and the factors of the engine's derivative.
    """
    found: list[Node] = []
    varying = {nodes.symbol(f.symbol(wrt))}
    for node in nodes.walk(f.node):
        if varying.isdisjoint(node.args):
            continue
        varying.add(node)
        if node.op == "pow" or (node.op in FUNCTIONS and node.op not in ("sum", "mean", "tr")):
            inner = (part for part in nodes.walk(node.args[0]) if part.op in _PRODUCTS)
            found += [x for part in inner if part in varying for x in part.args if x not in varying]
            found += [*_slope(node), node]
    if derivative := derive():
        products = (node for node in nodes.walk(derivative.node) if node.op in _PRODUCTS)
        found += [arg for node in products for arg in node.args if arg.value is None]
    drafts = [draft_of(node) for node in dict.fromkeys(found)][:_MOST_FACTORS]
    arrays = [draft for draft in drafts if draft.op == "leaf" and draft.detail.ndim]
    return list(dict.fromkeys([*drafts, *(_of("transpose", draft) for draft in arrays)]))


def _slope(node: Node) -> list[Node]:
    """What the differential of an entrywise function multiplies or divides by."""
    function = FUNCTIONS.get(node.op)
    if function is None or function.family != "entrywise":
        return []
    change = nodes.ones(*node.shape) if node.ndim else nodes.PI
    change = ops.transpose(change) if node.row else change
    found = function.differential(node, 0, change)
    is_plain = found and not any(part.op.startswith("_") for part in nodes.walk(found))
    return [arg for arg in found.args if arg != change] if found and is_plain else []
