"""Arrays that are kept as a short sum of products, so that their structure can save work.

The identity, diag(v), a repeated row and x*y' are each one small `Product`. A Hessian starts from
the identity, and stays in this form until a part of it is as large as the dense array. That is
where its gain over autodiff comes from; the arithmetic on each entry is still autodiff's own.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial, reduce
from itertools import count, product as choices
from math import prod
from typing import NamedTuple, TypeAlias

from matcalc.symbolic.compiling import steps
from matcalc.symbolic.compiling.planning.contraction import absorbed, contracted
from matcalc.symbolic.compiling.steps import Labelled, step
from matcalc.symbolic.expression.nodes import ONE, Node, number, size_number
from matcalc.symbolic.expression.primitives import Subscripts
from matcalc.symbolic.expression.sizes import Shape, entry_count, size_value

# Multiplying by a small power of two is exact, so such a factor can wait until the end.
_EXACT_SCALES = frozenset(sign * Fraction(2) ** k for sign in (1, -1) for k in range(-4, 5))
# These bound the time spent on planning. Past them, an array is formed as autodiff would.
_MOST_FACTORS = 6
_MOST_TERMS = 12
# U*V + P*Q becomes one product if its rows and columns are at least this many times its rank.
# Writing the result then takes most of the time.
_LOW_RANK = 16


class Product(NamedTuple):
    """`scale` times the contraction of `factors`. It is constant along axes that they lack.

    It is zero unless each pair of axes in `ties` has equal indices. Factors use the first axis of
    such a pair: diag(v) is v along axis 0, with the tie (0, 1).
    """

    factors: tuple[Labelled, ...] = ()
    ties: tuple[tuple[int, int], ...] = ()
    scale: Fraction = Fraction(1)


Sum: TypeAlias = tuple[Product, ...]


def of_value(value: Labelled) -> Sum:
    return (Product((value,)),)


def of_number(value: Fraction) -> Sum:
    return (Product(scale=value),) if value in _EXACT_SCALES else of_value(Labelled(number(value)))


def negated(terms: Sum) -> Sum:
    return tuple(term._replace(scale=-term.scale) for term in terms)


class Algebra:
    """Arithmetic on sums of products, for given sizes.

    `regroups` allows A*x + A*y = A*(x + y). `defers_sums` keeps A*B + C*D as two terms, in the hope
    that a vector will multiply it.
    """

    def __init__(
        self, sizes: Mapping[str, int], regroups: bool = False, defers_sums: bool = False
    ) -> None:
        self._sizes, self._regroups, self._defers_sums = sizes, regroups, defers_sums
        self.had_choice = False  # Whether another strategy would have given another plan.

    # Forming arrays ---------------------------------------------------------------------------

    def value(self, terms: Sum, shape: Shape) -> Labelled:
        """The array, without the axes along which it is constant."""
        return self._scaled(self._dense(terms, shape))

    def array(self, terms: Sum, shape: Shape) -> Node:
        """The array with all its axes, in order."""
        value = self.value(terms, shape)
        node = steps.as_array(value.arranged(tuple(range(len(shape)))))
        return node if len(value.labels) == len(shape) else step("broadcast", node, shape=shape)

    def formed(self, terms: Sum, shape: Shape) -> Sum:
        """The sum multiplied out to one factor. A single term stays diagonal if it is."""
        self.had_choice |= len(terms) > 1 or len(terms[0].factors) > 1
        return (self._dense(terms, shape) if len(terms) > 1 else self._contracted(terms[0]),)

    def reshaped(self, terms: Sum, shape: Shape, new_shape: Shape) -> Sum:
        dense = self._dense(terms, shape)
        array = self.array((dense._replace(scale=Fraction(1)),), shape)
        value = Labelled(step("reshape", array, shape=new_shape), tuple(range(len(new_shape))))
        return (Product((value,), (), dense.scale),)

    def _contracted(self, term: Product) -> Product:
        if len(term.factors) < 2:
            return term
        return term._replace(factors=(contracted(term.factors, self._sizes),))

    def _dense(self, terms: Sum, shape: Shape) -> Product:
        """The sum as a scale times at most one factor, with no ties."""
        return reduce(self._plus, (self._untied(term, shape) for term in terms))

    def _untied(self, term: Product, shape: Shape) -> Product:
        """The term multiplied out, with the zeros off its diagonals written in."""
        if not term.ties:
            return self._contracted(term)
        value = self._scaled(term)
        for tie in term.ties:
            square = (shape[tie[0]],) * 2
            if value.labels == tie[:1]:
                value = Labelled(step("diagonal_matrix", value.node, shape=square), tie, True)
            else:
                identity = Labelled(step("identity", shape=square), tie, True)
                value = identity if value.node == ONE else steps.entrywise("mul", value, identity)
        return Product((value,))

    def _scaled(self, term: Product) -> Labelled:
        """The contraction of a term's factors, times its scale."""
        if not term.factors:
            return Labelled(number(term.scale))
        value = contracted(term.factors, self._sizes)
        if term.scale == -1:
            return steps.entrywise("neg", value)
        if term.scale == 1:
            return value
        return steps.entrywise("mul", Labelled(number(term.scale)), value)

    # Sums -------------------------------------------------------------------------------------

    def added(self, left: Sum, right: Sum, shape: Shape, is_typed: bool) -> Sum:
        """The sum. One that the user typed keeps its order, since 1 + eps − p would lose eps."""
        if is_typed and len(left + right) > 2:
            left, right = (self._dense(left, shape),), (self._dense(right, shape),)
        pair = None if is_typed else _matrix_products(left + right)
        if pair and (factored := self._factored(*pair)):
            self.had_choice = True
            if self._regroups:
                return (factored,)
        return self._gathered(left + right, shape)

    def _gathered(self, terms: Sum, shape: Shape) -> Sum:
        """Add up the terms that gain nothing from staying apart.

        Two plain arrays are always added at once, since (a − b)*c is accurate where a*c − b*c
        cancels.
        """
        if len(terms) < 2:
            return terms
        if len(terms) > _MOST_TERMS or any(self._is_full(t, shape) for t in terms if not t.ties):
            return (self._dense(terms, shape),)
        full = {term.ties for term in terms if self._is_full(term, shape)}
        groups: dict[object, list[Product]] = defaultdict(list)
        for place, term in enumerate(terms):
            groups[term.ties if term.ties in full or len(term.factors) < 2 else place].append(term)
        return tuple(reduce(self._plus, group) for group in groups.values())

    def _is_full(self, term: Product, shape: Shape) -> bool:
        """Whether the factors take as much room as their product would."""
        if self._defers_sums and len(term.factors) > 1:
            return False
        tied = {axis for _, axis in term.ties}
        entries = entry_count((n for axis, n in enumerate(shape) if axis not in tied), self._sizes)
        return sum(entry_count(f.node.shape, self._sizes) for f in term.factors) >= entries

    def _plus(self, left: Product, right: Product) -> Product:
        """The sum of two terms with the same ties, as one array."""
        if left.factors == right.factors and left.scale + right.scale in _EXACT_SCALES:
            return left._replace(scale=left.scale + right.scale)
        left, right = self._contracted(left), self._contracted(right)
        if (pair := _matrix_products((left, right))) and (stacked := self._stacked(*pair)):
            return stacked
        if left.scale < 0 < right.scale:
            left, right = right, left
        # x/2 + y/2 is not (x + y)/2, which can overflow.
        shared = abs(left.scale) if abs(left.scale) == abs(right.scale) > 1 else Fraction(1)
        parts = (self._scaled(t._replace(scale=abs(t.scale) / shared)) for t in (left, right))
        total = steps.entrywise("add" if left.scale * right.scale > 0 else "sub", *parts)
        return Product((total,), left.ties, shared if left.scale > 0 else -shared)

    def _factored(self, left: Product, right: Product) -> Product | None:
        """A*x + A*y as A*(x + y), if the products share an operand."""
        (a, labels, _), b = left.factors[0], right.factors[0].node
        for side in (k for k in (0, 1) if a.args[1 - k] == b.args[1 - k]):
            total = self._plus(*(_operand(term, side) for term in (left, right)))
            operands = [a.args[1 - side]]
            operands.insert(side, total.factors[0].arranged(tuple(range(a.args[side].ndim))))
            return Product(
                (Labelled(a.with_args(tuple(operands)), labels),), left.ties, total.scale
            )
        return None

    def _stacked(self, left: Product, right: Product) -> Product | None:
        """U*V + P*Q as [U P]*[V; Q], if both have low rank. The result is then written once."""
        (a, labels, _), b = left.factors[0], right.factors[0].node
        rank = a.args[1].shape[0] + b.args[1].shape[0]
        lengths = [size_value(size, self._sizes) for size in a.shape]
        if a.ndim < 2 or _LOW_RANK * size_value(rank, self._sizes) > min(lengths):
            return None
        tall = (self._scaled(_operand(term, 0)).node for term in (left, right))
        columns = step("concatenate", *tall, shape=(a.shape[0], rank), detail=1)
        rows = step("concatenate", a.args[1], b.args[1], shape=(rank, a.shape[1]), detail=0)
        return Product((Labelled(a.with_args((columns, rows)), labels),), left.ties)

    # Products ---------------------------------------------------------------------------------

    def multiplied(
        self, operands: Sequence[tuple[Sum, Shape]], subscripts: Subscripts, shape: Shape
    ) -> Sum:
        """A contraction. At most one sum is multiplied out: (a − b)*(a − b) would lose digits."""
        longest = max(range(len(operands)), key=lambda k: len(operands[k][0]), default=None)
        sums = [
            terms if place == longest or len(terms) == 1 else (self._dense(terms, own),)
            for place, (terms, own) in enumerate(operands)
        ]
        times = partial(self._times, subscripts, [own for _, own in operands])
        return self._gathered(tuple(map(times, choices(*sums))), shape)

    def _times(
        self, subscripts: Subscripts, shapes: Sequence[Shape], terms: Sequence[Product]
    ) -> Product:
        """The contraction of one term from each operand. Their ties merge its indices."""
        same = _equal_labels(subscripts, terms)
        names: dict[int, int] = {}  # The new labels: an axis of the result, or negative if summed.
        ties = tuple(
            (first, axis)
            for axis, label in enumerate(subscripts.output)
            if (first := names.setdefault(same(label), axis)) != axis
        )
        summed = count(-1, -1)
        lengths, factors = {}, []
        for term, labels, shape in zip(terms, subscripts.inputs, shapes, strict=True):
            own = defaultdict(summed.__next__)
            for axis, label in enumerate(labels):
                own[axis] = names.setdefault(same(label), next(summed))
                lengths[own[axis]] = shape[axis]
            factors += [factor.relabelled(own) for factor in term.factors]
        used = {label for factor in factors for label in factor.labels}
        # A sum over an index on which nothing depends multiplies by its size.
        factors += [Labelled(size_number(n)) for i, n in lengths.items() if i < 0 and i not in used]
        scale = prod((term.scale for term in terms), start=Fraction(1))
        if scale not in _EXACT_SCALES:
            factors, scale = [Labelled(number(scale)), *factors], Fraction(1)
        result = Product(absorbed(factors, self._sizes), ties, scale)
        return self._contracted(result) if len(result.factors) > _MOST_FACTORS else result

    def divided(self, terms: Sum, divisor: Labelled, shape: Shape) -> Sum:
        if divisor.node.value in _EXACT_SCALES:
            axes = tuple(range(len(shape)))
            operands = [(terms, shape), (of_number(1 / Fraction(divisor.node.value or 1)), ())]
            return self.multiplied(operands, Subscripts((axes, ()), axes), shape)
        return self._gathered(tuple(self._quotient(term, divisor) for term in terms), shape)

    def _quotient(self, term: Product, divisor: Labelled) -> Product:
        """Divide the smallest factor that has all the divisor's axes, or else the whole term."""
        divisor = _on_diagonal(divisor, term)
        covering = [f for f in term.factors if {*divisor.labels} <= {*f.labels}]
        if not covering:
            above = contracted(term.factors, self._sizes)
            return term._replace(factors=(steps.entrywise("div", above, divisor),))
        above = min(covering, key=lambda factor: entry_count(factor.node.shape, self._sizes))
        factors = list(term.factors)
        factors[factors.index(above)] = steps.entrywise("div", above, divisor)
        return term._replace(factors=tuple(factors))

    def gated(self, terms: Sum, slope: Labelled, shape: Shape) -> Sum:
        """The terms times `slope`, and zero where that is zero.

        Each term is multiplied out first, since any of its factors may be infinite there.
        """

        def through(term: Product) -> Product:
            change = contracted(term.factors, self._sizes)
            return term._replace(factors=(steps.gated(_on_diagonal(slope, term), change),))

        return self._gathered(tuple(map(through, terms)), shape)


def _matrix_products(terms: Sum) -> tuple[Product, Product] | None:
    """Two terms that are each one computed matrix product, with their axes in the same order."""
    match terms:
        case [
            Product([Labelled(Node("matmul")) as a]) as left,
            Product([Labelled(Node("matmul")) as b]),
        ]:
            if a.labels == b.labels[::-1] != b.labels:
                turned = map(steps.transposed, b.node.args[::-1])
                b = Labelled(step("matmul", *turned, shape=a.node.shape), a.labels)
            if a.labels == b.labels and a.node != b.node and left.ties == terms[1].ties:
                return left, terms[1]._replace(factors=(b,))
    return None


def _operand(term: Product, side: int) -> Product:
    """One operand of a term that is a matrix product, with the term's scale."""
    node = term.factors[0].node.args[side]
    return Product((Labelled(node, tuple(range(node.ndim))),), (), term.scale)


def _on_diagonal(value: Labelled, term: Product) -> Labelled:
    """The diagonal of `value` along the term's ties, off which the term is zero."""
    return value.relabelled(
        {i: i for i in value.labels} | {tied: first for first, tied in term.ties}
    )


def _equal_labels(subscripts: Subscripts, terms: Sequence[Product]) -> Callable[[int], int]:
    """A function that gives one label for all those that the terms' ties make equal."""
    parents: dict[int, int] = {}

    def same(label: int) -> int:
        return same(parents[label]) if label in parents else label

    for term, labels in zip(terms, subscripts.inputs, strict=True):
        for first, second in term.ties:
            if same(labels[first]) != same(labels[second]):
                parents[same(labels[second])] = same(labels[first])
    return same
