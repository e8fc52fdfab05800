"""Build atoms in a canonical form, so that f(A') and f(A)', or b − a and a − b, share one atom."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

from matcalc.symbolic.expression.sizes import Shape, Size, monomials, named_size, size_product
from matcalc.symbolic.index.tensors import (
    LONGEST_OPENED,
    Atom,
    Factor,
    Indices,
    Rational,
    Tensor,
    Term,
    collect,
    components,
    constant,
    has_delta,
    has_sums,
    labelled,
    magnitude,
    moved,
    scaled,
    tidy,
    transposed,
    used_axes,
    whole,
)

LONGEST_PRODUCT = 24  # In factors.
_LARGEST_RATIO = 12  # 2a + 24b is 2(a + 12b), but a larger ratio keeps its coefficients.
_NONNEGATIVE = {"delta", "size", "pi", "exp", "abs", "sigmoid", "softplus", "softmax", "relu"}

PI = Atom("pi")


def size_tensor(size: Size) -> Tensor:
    """A size as a number."""

    def factors(names: tuple[str, ...]) -> tuple[Factor, ...]:
        powers = {Atom("size", detail=named_size(name)): names.count(name) for name in names}
        return tuple(sorted(Factor(atom, (), power) for atom, power in powers.items()))

    return collect((), (Term(factors(names), count) for names, count in monomials(size)))


def stacking(rows: Size, columns: Size) -> Tensor:
    """1 at [p, i, j] where `vec` puts entry (i, j) in place p, and 0 elsewhere."""
    return whole(Atom("stacking", shape=(size_product(rows, columns), rows, columns)))


def _compact(tensors: Sequence[Tensor]) -> tuple[tuple[Tensor, ...], Indices]:
    """Drop the axes along which nothing varies; also return those that remain."""
    axes, full = used_axes(*tensors), tensors[0]
    places = [axes.index(axis) if axis in axes else 0 for axis in full.axes]
    shape = tuple(full.shape[axis] for axis in axes)
    return tuple(moved(tensor, places, shape) for tensor in tensors), axes


def _oriented(args: tuple[Tensor, ...], axes: Indices) -> tuple[tuple[Tensor, ...], Indices, bool]:
    """Pick the matrices or their transposes, whichever sort first, as the canonical form.

    Also returns the axes in the matching order, and whether the matrices are all symmetric.
    """
    if len(axes) != 2:
        return args, axes, False
    turned = tuple(map(transposed, args))
    if [arg.terms for arg in turned] < [arg.terms for arg in args]:
        return turned, axes[::-1], False
    return args, axes, turned == args


@lru_cache(maxsize=8192)
def elementwise(op: str, *args: Tensor) -> Factor:
    """The factor for an entrywise function of tensors of one shape."""
    args, axes, symmetric = _oriented(*_compact(args))
    return Factor(Atom(op, args, args[0].shape, symmetric=symmetric), axes)


def of_matrix(op: str, matrix: Tensor) -> Factor:
    """The factor for inv, det or logdet. A matrix and its transpose share one atom."""
    args, axes, symmetric = _oriented((matrix,), (0, 1))
    if op == "inv":
        return Factor(Atom(op, args, matrix.shape, symmetric=symmetric), axes)
    return Factor(Atom(op, args), ())


def along_axis(op: str, tensor: Tensor, axis: int | None) -> Factor:
    """`softmax` or `logsumexp`. The atom acts along its last axis (detail −1) or all axes."""
    axes: Indices = tensor.axes
    if axis == 0 and tensor.rank == 2:
        tensor, axes = transposed(tensor), (1, 0)
    detail = -1 if axis is not None or tensor.rank == 1 else None
    if op == "softmax":
        return Factor(Atom(op, (tensor,), tensor.shape, detail), axes)
    kept = len(axes) - 1 if detail else 0
    return Factor(Atom(op, (tensor,), tensor.shape[:kept], detail), axes[:kept])


def verbatim(tensor: Tensor) -> Factor:
    """A bracket around `tensor`. Unlike `bracketed`, it pulls out no sign or common scale."""
    return elementwise("group", tensor)


def sealed(tensor: Tensor, most_factors: int = LONGEST_PRODUCT) -> Tensor:
    """Put a long product in a bracket that no rule opens, so repeated squaring cannot blow up."""
    if len(tensor.terms) != 1 or len(tensor.terms[0].factors) <= most_factors:
        return tensor
    return whole(Atom("group", (tensor,), tensor.shape, "sealed"))


@lru_cache(maxsize=8192)
def bracketed(tensor: Tensor) -> Term:
    """The tensor as a single term: itself, or a number times a bracket."""
    tensor = with_complement(tensor)
    if len(tensor.terms) == 1:
        return tensor.terms[0]
    if not tensor.terms:
        return Term((), 0)
    (compact,), axes = _compact([tensor])
    # A sum, its negative and its transpose share one atom: the form that sorts first.
    options = [(compact, axes)] + ([(transposed(compact), axes[::-1])] if len(axes) == 2 else [])
    content = _content(compact)
    scales = [content if option.terms[0].coefficient > 0 else -content for option, _ in options]
    standard = [
        scaled(option[0], 1 / Fraction(s)) for option, s in zip(options, scales, strict=True)
    ]
    best = min(range(len(options)), key=lambda k: standard[k].terms)
    symmetric = len(options) == 2 and options[0][0] == options[1][0]
    atom = Atom("group", (standard[best],), standard[best].shape, symmetric=symmetric)
    return Term((Factor(atom, options[best][1]),), scales[best])


def entrywise(tensor: Tensor) -> tuple[Rational, list[Factor]]:
    """The tensor as a number times factors without sums, over which a power distributes."""
    term = bracketed(tensor)
    if has_delta(term):
        return term.coefficient, [verbatim(of_factors(term.factors, tensor.shape))]
    return term.coefficient, [
        verbatim(of_factors(part, tensor.shape)) if has_sums(part, tensor.rank) else part[0]
        for part in components(term.factors, tensor.rank)
    ]


def _content(tensor: Tensor) -> Rational:
    """The common scale of the terms, if dividing by it leaves small, exact integers."""
    smallest = min(magnitude(term.coefficient) for term in tensor.terms)
    ratios = [Fraction(magnitude(term.coefficient), smallest) for term in tensor.terms]
    exact = all(ratio.denominator == 1 and ratio <= _LARGEST_RATIO for ratio in ratios)
    return smallest if exact else 1


def with_complement(tensor: Tensor) -> Tensor:
    """Write 1 − sigmoid(z) as sigmoid(−z), which keeps its digits at large z."""
    if len(tensor.terms) < 2 or tensor.terms[0].factors:
        return tensor
    (_, one), *others = tensor.terms
    for term in others:
        match term:
            case Term([Factor(atom, indices, 1) as factor], minus) if one == -minus:
                if atom.op == "sigmoid" and all(i < tensor.rank for i in indices):
                    mirror = Term(labelled([mirrored("sigmoid", factor)], tensor.rank), one)
                    return collect(tensor.shape, [mirror, *(t for t in others if t != term)])
    return tensor


def mirrored(op: str, factor: Factor, sign: int = -1) -> Factor:
    """Given a factor f(z), the factor op(sign * z) at the same indices."""
    return at(elementwise(op, scaled(factor.atom.args[0], sign)), factor.indices)


def mirror_of(sigmoid: Atom) -> Factor:
    """The factor sigmoid(−z), on the axes of the atom sigmoid(z)."""
    return mirrored("sigmoid", Factor(sigmoid, sigmoid.args[0].axes))


def at(factor: Factor, indices: Sequence[int], power: Rational = 1) -> Factor:
    """A factor over free indices, with index k renamed `indices[k]`, raised to `power`."""
    renamed = [indices[i] for i in factor.indices]
    ordered = sorted(renamed) if factor.atom.symmetric else renamed
    return Factor(factor.atom, tuple(ordered), tidy(factor.power * power))


def of_factors(factors: Sequence[Factor], shape: Shape, coefficient: Rational = 1) -> Tensor:
    """The tensor of one product to which no rule applies."""
    if not coefficient:
        return constant(0, shape)
    return Tensor(shape, (Term(labelled(factors, len(shape)), tidy(coefficient)),))


def sole_term(atom: Atom) -> Term | None:
    """The term within a bracket that holds only one."""
    terms = atom.args[0].terms if atom.op == "group" and not atom.detail else ()
    return terms[0] if len(terms) == 1 else None


@lru_cache(maxsize=4096)
def is_nonnegative(atom: Atom) -> bool:
    """Whether no entry can be negative."""
    if atom.is_complex:
        return False
    if atom.op in ("group", "pow"):
        return atom.length <= LONGEST_OPENED and all(
            term.coefficient > 0 and all(map(is_nonnegative_factor, term.factors))
            for term in atom.args[0].terms
        )
    return atom.op in _NONNEGATIVE


def is_nonnegative_factor(factor: Factor) -> bool:
    is_even = factor.power.denominator != 1 or factor.power % 2 == 0
    return (is_even and not factor.atom.is_complex) or is_nonnegative(factor.atom)
