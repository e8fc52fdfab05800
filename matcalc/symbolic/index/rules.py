"""Rules that simplify one product. Each is tried on one factor and says whether it applied."""

from collections.abc import Callable
from fractions import Fraction

from matcalc.symbolic.expression.sizes import is_at_most
from matcalc.symbolic.expression.spans import Span, span_of
from matcalc.symbolic.expression.text import COMPARISONS
from matcalc.symbolic.index.atoms import (
    at,
    bracketed,
    elementwise,
    entrywise,
    mirrored,
    sole_term,
    verbatim,
)
from matcalc.symbolic.index.product import Product
from matcalc.symbolic.index.tensors import (
    Factor,
    Rational,
    add,
    children,
    constant_value,
    has_delta,
    has_sums,
    magnitude,
    scaled,
    tidy,
)

MOST_DECADES = 30  # A number's power is worked out only if it is within 1e-30 to 1e30.
_LARGEST_EXACT_POWER = 64
_LONGEST_PATTERN = 40  # In factors. It bounds the search for one product within another.


def exact_power(base: Rational, power: Rational) -> Rational | None:
    """base ** power, if that is a rational number of modest size."""
    if base == 1:
        return 1
    if base and power.denominator == 1 and (magnitude(power) <= _LARGEST_EXACT_POWER or base == -1):
        result = Fraction(base) ** int(power)
        is_modest = 10.0**-MOST_DECADES <= abs(result) <= 10.0**MOST_DECADES
        return tidy(result) if is_modest or magnitude(power) == 1 else None
    return None


def open_bracket(product: Product, factor: Factor) -> bool:
    """Remove the bracket around a single term, unless it is a scalar sum among other factors."""
    term, rank = sole_term(factor.atom), len(factor.indices)
    if term is None or factor.power.denominator != 1:
        return False
    if factor.power == 1 and (rank or len(product.factors) == 1):
        product.replace([factor])
        product.include(term, factor.indices)
        return True
    scale = exact_power(term.coefficient, factor.power)
    if scale is None or has_sums(term.factors, rank) or has_delta(term):
        return False
    product.replace([factor], *(at(f, factor.indices, factor.power) for f in term.factors))
    product.coefficient *= scale
    return True


def join_bracket(product: Product, factor: Factor) -> bool:
    """(A*B).^p .* (A*B) = (A*B).^(p + 1)."""
    term, rank = sole_term(factor.atom), len(factor.indices)
    if term is None or not rank or term.coefficient != 1 or len(term.factors) > _LONGEST_PATTERN:
        return False
    for found, names in product.find(term, rank, dict(enumerate(factor.indices)), factor):
        product.replace(found, factor._replace(power=1))
        _drop_sums(product, names, rank)
        return True
    return False


def _drop_sums(product: Product, names: dict[int, int], rank: int) -> None:
    for index, name in names.items():
        if index >= rank:
            del product.summed[name]


def cancel_inverse(product: Product, factor: Factor) -> bool:
    """inv(M)*M = M*inv(M) = I."""
    if len(factor.indices) != 2:  # A stack of matrices.
        return False
    pattern = bracketed(factor.atom.args[0])
    if factor.power != 1 or len(set(factor.indices)) < 2 or len(pattern.factors) > _LONGEST_PATTERN:
        return False
    for side, shared in enumerate(factor.indices):
        if shared not in product.summed or not pattern.coefficient:
            continue
        for found, names in product.find(pattern, 2, {1 - side: shared}, factor):
            if names.get(side, shared) != shared and product.only_in(shared, [factor, *found]):
                product.replace([factor, *found])
                product.equate(factor.indices[1 - side], names[side], product.summed.pop(shared))
                product.coefficient /= Fraction(pattern.coefficient)
                _drop_sums(product, names, 2)
                return True
    return False


def _partner(product: Product, wanted: Factor) -> Factor | None:
    """The factor with the atom and indices of `wanted`, at whatever power."""
    return next((factor for factor in product.factors if factor[:2] == wanted[:2]), None)


def sum_probabilities(product: Product, factor: Factor) -> bool:
    """sum(softmax(z)) = 1."""
    last = factor.indices[-1]
    if factor.power != 1 or factor.atom.detail != -1 or factor.indices.count(last) > 1:
        return False
    if not product.only_in(last, [factor]):
        return False
    product.replace([factor])
    del product.summed[last]
    return True


def drop_absolute(product: Product, factor: Factor) -> bool:
    """|z|² = z², and sign(z)|z| = z."""
    if factor.power.denominator != 1 or any(atom.is_complex for atom in children(factor.atom)):
        return False
    sign = _partner(product, mirrored("sign", factor, 1)) if factor.power % 2 else None
    if factor.power % 2 and (sign is None or sign.power != 1):
        return False
    scale, inside = entrywise(factor.atom.args[0])
    if (scale_power := exact_power(scale, factor.power)) is None:
        return False
    product.replace([factor, *([sign] if sign else [])])
    product.factors += [at(part, factor.indices, factor.power) for part in inside]
    product.coefficient *= scale_power
    return True


def drop_step(product: Product, factor: Factor) -> bool:
    """relu(z) .* (z > 0) = relu(z), and likewise for heaviside(z)."""
    inside, *bound = factor.atom.args
    beside = _partner(product, at(elementwise("relu", inside), factor.indices))
    if factor.power < 0 or any(tensor.terms for tensor in bound) or not beside or beside.power < 0:
        return False
    product.replace([factor])
    return True


def drop_power(product: Product, factor: Factor) -> bool:
    """M.^p = M for p > 0, if M holds only zeros and ones."""
    if factor.power < 0 or factor.power == 1:
        return False
    product.replace([factor], factor._replace(power=1))
    return True


def cancel_stacking(product: Product, factor: Factor) -> bool:
    """Simplify stackings, using that positions in vec(X) and entries of X match one to one."""
    place, *entry = factor.indices
    if factor.power != 1:
        return drop_power(product, factor)
    for other in product.factors:
        same = other.atom == factor.atom and other != factor and other.power == 1
        if same and (other.indices[0] == place or list(other.indices[1:]) == entry):
            product.replace([other])
            for pair in zip(factor.indices, other.indices, factor.atom.shape, strict=True):
                product.equate(*pair)
            return True
    for summed in ([place], entry):
        if len(set(factor.indices)) == 3 and all(product.only_in(i, [factor]) for i in summed):
            product.replace([factor])
            for index in summed:
                del product.summed[index]
            return True
    return False


def square_unit(product: Product, factor: Factor) -> bool:
    """i² = −1."""
    if factor.power == 1 or factor.power.denominator != 1:
        return False
    product.replace([factor], factor._replace(power=factor.power % 2))
    product.coefficient *= -1 if factor.power // 2 % 2 else 1
    return True


def cancel_power(product: Product, factor: Factor) -> bool:
    """x^(p − 1)/x^p = 1/x."""
    base, exponent = factor.atom.args
    for other in product.factors:
        divides = other.atom.op == "pow" and other.indices == factor.indices and other.power == -1
        if divides and factor.power == 1:
            same_base = other.atom.args[0] == base
            if same_base and constant_value(add(exponent, scaled(other.atom.args[1], -1))) == -1:
                product.replace([factor, other], at(verbatim(base), factor.indices, -1))
                return True
    return False


def cancel_selection(product: Product, factor: Factor) -> bool:
    """Each row of a selection S has one 1. So S*S' = I, and S*T' = 0 if they share no column."""
    *short, long = factor.indices
    if factor.power != 1:
        return drop_power(product, factor)
    if long in short:
        return False
    if product.only_in(long, [factor]):
        product.replace([factor])
        del product.summed[long]
        return True
    ours = _span(factor)
    for other in product.factors:
        if other.atom.op != "slice" or other == factor or other.indices[-1] != long:
            continue
        theirs = _span(other)
        if is_at_most(ours.last + 1, theirs.start) or is_at_most(theirs.last + 1, ours.start):
            product.factors, product.coefficient = [], 0
            return True
        if other.atom == factor.atom and short:
            product.replace([other])
            product.equate(short[0], other.indices[0], ours.length)
            return True
    return False


def _span(selection: Factor) -> Span:
    return span_of(selection.atom.detail.items[len(selection.indices) == 1])


RULES: dict[str, tuple[Callable[[Product, Factor], bool], ...]] = {
    "group": (open_bracket, join_bracket),
    "inv": (cancel_inverse,),
    "softmax": (sum_probabilities,),
    "abs": (drop_absolute,),
    **dict.fromkeys(COMPARISONS, (drop_power,)),
    "greater": (drop_power, drop_step),
    "heaviside": (drop_step,),
    "stacking": (cancel_stacking,),
    "imaginary_unit": (square_unit,),
    "pow": (cancel_power,),
    "slice": (cancel_selection,),
    "tril": (drop_power,),
}
