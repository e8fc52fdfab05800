"""Multiply tensors and raise them to powers, applying the product rules as they come up."""

from collections.abc import Hashable, Mapping, Sequence

from matcalc.symbolic.expression.sizes import Shape
from matcalc.symbolic.index.atoms import (
    along_axis,
    at,
    bracketed,
    elementwise,
    entrywise,
    is_nonnegative,
    is_nonnegative_factor,
    of_factors,
    size_term,
    summed_exponential,
    verbatim,
)
from matcalc.symbolic.index.product import Product
from matcalc.symbolic.index.rules import RULES, exact_power
from matcalc.symbolic.index.tensors import (
    LONGEST_OPENED,
    Atom,
    Factor,
    Rational,
    Tensor,
    Term,
    add,
    collect,
    components,
    constant,
    free_indices,
    magnitude,
    moved,
    scaled,
)

Labels = Sequence[Hashable]


def finish(product: Product) -> Tensor:
    """Apply the rules until none is left, and give the product its standard form."""
    if not product.coefficient:
        return constant(0, product.shape)
    product.merge()
    while _apply_a_rule(product) or _close_sums(product):
        product.merge()
    match product.factors:
        case [Factor(atom, indices, 1)] if atom.op == "group" and not product.summed:
            if len(set(indices)) == len(indices) and atom.length <= LONGEST_OPENED:
                return scaled(moved(atom.args[0], indices, product.shape), product.coefficient)
    return of_factors(product.factors, product.shape, product.coefficient)


def _apply_a_rule(product: Product) -> bool:
    return any(
        rule(product, factor)
        for factor in product.factors
        for rule in RULES.get(factor.atom.op, ())
    )


def _close_sums(product: Product) -> bool:
    """Turn a sum over nothing into its size, and bracket a scalar sum that has company.

    As one atom, x'*A*x can then meet its own powers.
    """
    used = {index for factor in product.factors for index in factor.indices}
    if idle := [index for index in product.summed if index not in used]:
        for index in idle:
            product.include(size_term(product.summed.pop(index)), ())
        return True
    parts = components(product.factors, product.rank) if product.summed else []
    closed = [p for p in parts if p[0].indices and not free_indices(p, product.rank)]
    if len(parts) == 1:
        return False
    for part in closed:
        product.replace(part, verbatim(of_factors(part, ())))
        for index in {index for factor in part for index in factor.indices}:
            del product.summed[index]
    return bool(closed)


def contract(output: Labels, *operands: tuple[Tensor, Labels]) -> Tensor:
    """The einsum of the operands, each with its index labels. Sums stay in their brackets."""
    sizes = {
        label: size
        for tensor, labels in operands
        for label, size in zip(labels, tensor.shape, strict=True)
    }
    product = Product(tuple(sizes[label] for label in output))
    names: dict[Hashable, int] = {}
    for axis, label in enumerate(output):
        if names.setdefault(label, axis) != axis:
            product.equate(names[label], axis, sizes[label])
    names |= {label: product.fresh(size) for label, size in sizes.items() if label not in names}
    for tensor, labels in operands:
        product.include(bracketed(tensor), [names[label] for label in labels])
    return finish(product)


def multiply(*tensors: Tensor) -> Tensor:
    """The elementwise product of tensors of one shape."""
    return contract(tensors[0].axes, *((tensor, tensor.axes) for tensor in tensors))


def product_of(factors: Sequence[Factor], shape: Shape, coefficient: Rational = 1) -> Tensor:
    """The standard form of any product of factors."""
    product = Product(shape)
    product.include(Term(tuple(factors), coefficient), range(len(shape)))
    return finish(product)


def power(base: Tensor, exponent: Rational) -> Tensor:
    """Each entry to a rational power."""
    if exponent == 1 or (not base.terms and exponent > 0):
        return base
    if exponent == 0:
        return constant(1, base.shape)
    if exponent < 0 and (reciprocal := _as_sigmoid(base)):
        return power(reciprocal, -exponent)
    if exponent.denominator != 1 and len(base.terms) > 1:
        return product_of([at(verbatim(base), base.axes, exponent)], base.shape)
    scale, factors = entrywise(base)
    if exponent.denominator != 1:
        scale, factors = _under_root(scale, factors, base.shape)
    if (coefficient := exact_power(scale, exponent)) is None:
        coefficient, factors = 1, [*factors, verbatim(constant(scale))]
    result = product_of([at(f, base.axes, exponent) for f in factors], base.shape, coefficient)
    # In 1/(1 + exp(z))^2 the sum reaches a denominator only now.
    sunk = (f.atom for f in factors if f.atom.op == "group" and f.power * exponent < 0)
    return substitute(result, {atom: atom.args[0] for atom in sunk if _as_sigmoid(atom.args[0])})


def _as_sigmoid(base: Tensor) -> Tensor | None:
    """1/(a + b) = sigmoid(log a − log b)/a, if a and b are exponentials or constants."""
    exponents = [exponent_of(term, base.shape) for term in base.terms[:3]]
    if len(exponents) != 2 or exponents[0] is None or exponents[1] is None:
        return None
    share = elementwise("sigmoid", add(exponents[0], scaled(exponents[1], -1)))
    first = Tensor(base.shape, base.terms[:1])
    return multiply(product_of([share], base.shape), power(first, -1))


def _under_root(
    scale: Rational, factors: list[Factor], shape: Shape
) -> tuple[Rational, list[Factor]]:
    """Regroup a product so that a fractional power distributes over it."""
    signed = [factor for factor in factors if not is_nonnegative_factor(factor)]
    safe = []
    for factor in factors:
        if factor.power % 2 == 0 and not is_nonnegative(factor.atom):
            absolute = elementwise("abs", product_of([factor._replace(power=1)], shape))
            safe.append(absolute._replace(power=factor.power))
        elif factor not in signed:
            safe.append(factor)
    if len(signed) > 1 or scale < 0:
        return magnitude(scale), [
            *safe,
            verbatim(product_of(signed, shape, 1 if scale > 0 else -1)),
        ]
    return scale, safe + signed


def exponent_of(term: Term, shape: Shape) -> Tensor | None:
    """log(term), if the term is made only of exponentials and their sums."""
    if any(factor.atom.op not in ("exp", "group") for factor in term.factors):
        return None
    scale, factors = entrywise(Tensor(shape, (term,)))
    parts = [constant(0, shape)]
    for factor in factors:
        if factor.atom.op == "exp":
            parts.append(placed(factor.atom.args[0], factor, shape))
        elif match := summed_exponential(factor.atom):
            total = along_axis("logsumexp", *match).atom
            parts.append(product_of([Factor(total, factor.indices)], shape, factor.power))
        else:
            return None
    if scale != 1:
        parts.append(product_of([elementwise("log", constant(scale))], shape))
    return add(*parts) if scale > 0 else None


def placed(tensor: Tensor, factor: Factor, shape: Shape) -> Tensor:
    """`tensor` at the free indices of `factor`, times its power."""
    product = Product(shape)
    product.include(bracketed(scaled(tensor, factor.power)), factor.indices)
    return finish(product)


def substitute(tensor: Tensor, values: Mapping[Atom, Tensor]) -> Tensor:
    """Replace atoms at the top level by tensors of their shape, keeping sums in brackets."""
    terms: list[Term] = []
    for term in tensor.terms:
        if not any(factor.atom in values for factor in term.factors):
            terms.append(term)
            continue
        product = Product(tensor.shape)
        product.coefficient = term.coefficient
        for factor in product.rename(term, tensor.axes):
            if factor.atom in values:
                product.include(bracketed(power(values[factor.atom], factor.power)), factor.indices)
            else:
                product.factors.append(factor)
        terms += finish(product).terms
    return collect(tensor.shape, terms)


def distribute(term: Term, shape: Shape, factor: Factor, value: Tensor) -> list[Term]:
    """Multiply out one power of `factor`, whose atom equals `value`."""
    terms: list[Term] = []
    for summand in value.terms:
        product = Product(shape)
        product.include(term, range(len(shape)))
        own = product.factors[term.factors.index(factor)]
        product.divide(own, 1)
        product.include(summand, own.indices)
        terms += finish(product).terms
    return terms
