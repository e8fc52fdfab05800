"""Multiply tensors and raise them to powers, simplifying each product with `rules`."""

from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction

from matcalc.symbolic.expression.operators import decimal_exponent
from matcalc.symbolic.expression.sizes import Shape
from matcalc.symbolic.index.atoms import (
    at,
    bracketed,
    elementwise,
    entrywise,
    is_nonnegative,
    is_nonnegative_factor,
    of_factors,
    size_tensor,
    verbatim,
)
from matcalc.symbolic.index.product import Product
from matcalc.symbolic.index.rules import MOST_DECADES, RULES, exact_power
from matcalc.symbolic.index.tensors import (
    LONGEST_OPENED,
    Atom,
    Factor,
    Rational,
    Tensor,
    Term,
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
            is_diagonal = len(set(indices)) < len(indices)
            if not is_diagonal and atom.length <= LONGEST_OPENED and not atom.detail:
                return scaled(moved(atom.args[0], indices, product.shape), product.coefficient)
    return of_factors(product.factors, product.shape, product.coefficient)


def _apply_a_rule(product: Product) -> bool:
    return any(
        rule(product, factor)
        for factor in product.factors
        for rule in RULES.get(factor.atom.op, ())
    )


def _close_sums(product: Product) -> bool:
    """Turn a sum over an unused index into its size. Bracket a scalar sum among other factors.

    Once x'*A*x is a single atom, it can combine with other powers of x'*A*x. Returns whether the
    product changed.
    """
    used = {index for factor in product.factors for index in factor.indices}
    if idle := [index for index in product.summed if index not in used]:
        for index in idle:
            product.include(bracketed(size_tensor(product.summed.pop(index))), ())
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


def function_of(op: str, *args: Tensor) -> Tensor:
    """An entrywise function, applied without simplifying its operands."""
    return product_of([elementwise(op, *args)], args[0].shape)


def power(base: Tensor, exponent: Rational) -> Tensor:
    """Each entry to a rational power."""
    if exponent == 1 or (not base.terms and exponent > 0):
        return base
    if exponent == 0:
        return constant(1, base.shape)
    is_complex = any(factor.atom.is_complex for term in base.terms for factor in term.factors)
    if exponent.denominator != 1 and (len(base.terms) > 1 or is_complex):
        return product_of([at(verbatim(base), base.axes, exponent)], base.shape)
    scale, factors = entrywise(base)
    if exponent.denominator != 1:
        scale, factors = _under_root(scale, factors, base.shape)
    if scale and abs(decimal_exponent(Fraction(scale)) * exponent) > MOST_DECADES:
        # (t/1000)^200 keeps its bracket, since 1000^200 is too long to print.
        return product_of([at(verbatim(base), base.axes, exponent)], base.shape)
    if (coefficient := exact_power(scale, exponent)) is None:
        coefficient, factors = 1, [*factors, verbatim(constant(scale))]
    return product_of([at(f, base.axes, exponent) for f in factors], base.shape, coefficient)


def _under_root(
    scale: Rational, factors: list[Factor], shape: Shape
) -> tuple[Rational, list[Factor]]:
    """Regroup a product so that a fractional power distributes over it.

    An even power x² becomes |x|², and factors that may be negative stay together in one bracket.
    """
    signed = [factor for factor in factors if not is_nonnegative_factor(factor)]
    safe = []
    for factor in factors:
        if factor.power % 2 == 0 and not is_nonnegative(factor.atom):
            absolute = elementwise("abs", product_of([factor._replace(power=1)], shape))
            safe.append(absolute._replace(power=factor.power))
        elif factor not in signed:
            safe.append(factor)
    if len(signed) > 1 or scale < 0:
        together = verbatim(product_of(signed, shape, 1 if scale > 0 else -1))
        return magnitude(scale), [*safe, together]
    return scale, safe + signed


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
    """Replace one power of `factor` by the sum `value`, which equals its atom, and multiply out."""
    terms: list[Term] = []
    for summand in value.terms:
        product = Product(shape)
        product.include(term, range(len(shape)))
        own = product.factors[term.factors.index(factor)]
        product.divide(own, 1)
        product.include(summand, own.indices)
        terms += finish(product).terms
    return terms
