"""Solve grad f = 0 where that is linear in the variable, or becomes so once multiplied by it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from matcalc.errors import FormulaError
from matcalc.symbolic.derivatives import derivative, require_scalar
from matcalc.symbolic.expression import nodes, operators
from matcalc.symbolic.expression.nodes import Node, Symbol, substitute, symbols_in, walk
from matcalc.symbolic.expression.operators import chain, matmul, mul, neg, power, transpose
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.functions import apply, is_piecewise
from matcalc.symbolic.index import algebra, derivation, inverses
from matcalc.symbolic.index.algebra import contract, product_of
from matcalc.symbolic.index.lowering import Lowering
from matcalc.symbolic.index.raising import raised
from matcalc.symbolic.index.shortening import Shortener
from matcalc.symbolic.index.tensors import (
    Factor,
    Tensor,
    add,
    components,
    free_indices,
    is_outer_product,
    moved,
    scaled,
)
from matcalc.symbolic.variables import question

_HIGHEST_POWER = 3  # Of a scalar variable, by which its gradient is multiplied.


def stationary_point(
    f: Formula | str, wrt: Formula | str, /, **declarations: Formula | str
) -> Formula:
    """The point where the gradient vanishes, if that has a closed form.

    The objective must be quadratic in the variable, or like a Gaussian's log-likelihood in its
    covariance. For `norm(y - X*beta)^2` the point is `inv(X'*X)*X'*y`. It exists where that
    inverse does, and where it lies within the objective's domain.
    """
    formula, variable, meaning, _ = question(f, wrt, declarations)
    formula = require_scalar("stationary_point", formula)
    gradient = derivative(formula, variable).node
    x = nodes.symbol(variable._replace(kind=nodes.kind_of(variable.shape)))  # With no symmetry.
    equation, curvature = _affine_equation(gradient, variable, x)
    lowering, shorten = Lowering(), Shortener()
    lowering(formula.node)
    spellings = dict(lowering.spellings)  # The user's own, without those of the derivatives.
    origin = substitute(equation, {x: nodes.zeros(*variable.shape)})
    hessian, right = shorten(lowering(curvature)), scaled(lowering(origin), -1)
    is_multiplied = equation != substitute(gradient, {nodes.symbol(variable): x})
    if not hessian.terms or (is_multiplied and not right.terms):
        raise FormulaError(
            f"The objective is at most linear in {variable.name} or in its logarithm, not "
            f"quadratic: its gradient is {brief(gradient)}, so it has no single stationary point."
        )
    point = _solved(hessian, right, variable)
    node = raised(shorten(point), spellings) if point else _by_vec(equation, x, variable)
    needs_positive = variable.kind == "spd" or apply("log", x) in walk(formula.node)
    if needs_positive and node.op == "neg" and not symbols_in(node):
        raise FormulaError(f"The gradient vanishes only at {brief(node)}, outside the domain.")
    declared = tuple(found for found in formula.declared if found != variable or not meaning)
    return replace(formula, program=node, declared=declared, display=None)


def _affine_equation(gradient: Node, variable: Symbol, x: Node) -> tuple[Node, Node]:
    """An expression that is affine in x and vanishes with the gradient, and its derivative."""
    for equation in _equations(gradient, nodes.symbol(variable)):
        equation = substitute(equation, {nodes.symbol(variable): x})
        # The gradient of |x| jumps, though its own derivative is zero wherever there is one.
        jumps = [node for node in walk(equation) if is_piecewise(node) or node.op == "conj"]
        if any(x.detail in symbols_in(node) for node in jumps):
            continue
        curvature = derivation.shortest_derivative(equation, x.detail)
        if x.detail not in symbols_in(curvature):
            return equation, curvature
    name = variable.name
    hint = f' If it is a covariance, declare {name}="spd".' if variable.kind == "matrix" else ""
    raise FormulaError(
        f"The objective is not quadratic in {name}: its gradient {brief(gradient)} is not affine, "
        f"so there is no general closed form. Use minimize to solve it numerically.{hint}"
    )


def _equations(gradient: Node, x: Node) -> Iterator[Node]:
    """Expressions that vanish where the gradient does, if the variable is invertible."""
    yield gradient
    is_square = x.ndim == 2 and x.shape[0] == x.shape[1]
    if not x.ndim:
        multiples = [mul(gradient, power(x, nodes.number(k))) for k in range(1, _HIGHEST_POWER + 1)]
    elif is_square and any(node.op == "inv" for node in walk(gradient)):
        multiples = [chain(matmul, x, gradient, x), matmul(x, gradient), matmul(gradient, x)]
    else:
        return
    for multiple in multiples:
        yield derivation.multiplied_out(multiple, x.detail)


def _solved(hessian: Tensor, right: Tensor, variable: Symbol) -> Tensor | None:
    """The x for which hessian·x = right; None for a matrix equation that is not L*X*R = right."""
    if not variable.shape:
        return contract("", (algebra.power(hessian, -1), ""), (right, ""))
    if len(variable.shape) == 1:
        return contract("i", (_inverse(hessian, variable), "ij"), (right, "j"))
    if len(variable.shape) > 2:
        return None
    if sides := _sides(hessian):
        left, other = (_inverse(side, variable) for side in sides)
        return contract("ij", (left, "ik"), (right, "kl"), (other, "jl"))
    ties = [{f.indices for f in term.factors if f.atom.op == "delta"} for term in hessian.terms]
    if all(tie == {(0, 2), (1, 3)} for tie in ties):  # Each entry has an equation of its own.
        terms = (Tensor(hessian.shape, (term,)) for term in hessian.terms)
        diagonal = add(*(contract("ij", (term, "ijij")) for term in terms))
        return algebra.multiply(algebra.power(diagonal, -1), right)
    return None


def _sides(hessian: Tensor) -> tuple[Tensor, Tensor] | None:
    """L and R for which entry (i, j, k, l) is L[i, k]*R[j, l]."""
    shape = hessian.shape
    triples = []  # Each term as a scalar, a left matrix and a right matrix.

    def side(factors: list[Factor], axis: int) -> Tensor:
        return moved(product_of(factors, shape), (0, 0, 1, 1), (shape[axis],) * 2)

    for term in hessian.terms:
        groups: dict[frozenset[int], list[Factor]] = defaultdict(list)
        for part in components(term.factors, 4):
            groups[frozenset(i % 2 for i in free_indices(part, 4))] += part
        if frozenset({0, 1}) in groups:
            return None
        scale = moved(product_of(groups[frozenset()], shape, term.coefficient), (0,) * 4, ())
        triples.append((scale, side(groups[frozenset({0})], 0), side(groups[frozenset({1})], 1)))
    scales, lefts, rights = zip(*triples, strict=True)

    def total(matrices: tuple[Tensor, ...]) -> Tensor:
        pairs = zip(scales, matrices, strict=True)
        return add(*(contract("ij", (scale, ""), (matrix, "ij")) for scale, matrix in pairs))

    if len(set(rights)) == 1:
        return total(lefts), rights[0]
    return (lefts[0], total(rights)) if len(set(lefts)) == 1 else None


def _inverse(matrix: Tensor, variable: Symbol) -> Tensor:
    if len(matrix.terms) == 1 and is_outer_product(matrix.terms[0]):
        raise FormulaError(
            f"The Hessian {brief(raised(matrix, {}))} has rank one, so there is no single "
            f"stationary point. Add a penalty such as lam*norm({variable.name})^2."
        )
    scale, core = inverses.split_scalars(matrix)
    return contract("ij", (algebra.power(scale, -1), ""), (inverses.inverse(core), "ij"))


def _by_vec(equation: Node, x: Node, variable: Symbol) -> Node:
    """The solution of a general linear equation in the matrix x, such as Sylvester's."""
    origin = substitute(equation, {x: nodes.zeros(*x.shape)})
    if variable.symmetric:  # The equation fixes the symmetric part. This makes the rest zero.
        part = operators.div(operators.add(x, transpose(x)), nodes.TWO)
        equation = operators.add(substitute(equation, {x: part}), operators.sub(x, part))
    curvature = derivation.shortest_derivative(equation, x.detail)
    matrix = derivation.flattened(curvature, 2) if curvature.ndim == 4 else None
    if matrix is None:
        raise FormulaError(f"The equation for {variable.name} has no matrix form. Use minimize.")
    solution = apply("solve", matrix, apply("vec", derivation.simplified(neg(origin))))
    return apply("unvec", solution, *map(nodes.size_number, variable.shape))
