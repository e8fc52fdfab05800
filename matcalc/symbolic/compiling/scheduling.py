"""Turn an expression into array steps, with each shared part and factorisation made once."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache, partial, reduce

from matcalc.symbolic.compiling.contraction import Operand, contracted, ready
from matcalc.symbolic.compiling.determinants import logarithm_without_determinants, with_adjugates
from matcalc.symbolic.compiling.steps import Value, entrywise, literal, step, transposed
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.sizes import Shape, size_value
from matcalc.symbolic.index.lowering import RESHAPES, Lowering
from matcalc.symbolic.index.tensors import (
    Atom,
    Factor,
    Indices,
    Rational,
    Tensor,
    Term,
    atoms_in,
    children,
    has_delta,
    is_outer_product,
    magnitude,
)

_LARGEST_DIVISOR = 1000
_GIVEN = 1_000_000  # Labels from here on belong to a value that is handed to a bracket's terms.


def schedule(root: Node, sizes: Mapping[str, int]) -> Node:
    """The steps that compute `root`, in the order that is cheapest for these sizes."""
    return _Scheduler(Lowering(keep_reshapes=True)(root), sizes).result


class _Scheduler:
    def __init__(self, root: Tensor, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._values: dict[Atom, Value] = {}
        atoms = list(atoms_in(root))
        self._uses = Counter(f.atom for term in root.terms for f in term.factors)
        self._uses.update(child for atom in atoms for child in children(atom))
        # Inner atoms go first, so that deep formulas need no deep recursion. Steps that
        # nothing turns out to need are never printed.
        for atom in atoms:
            self._atom(atom)
        self.result = self._full(root)

    def _full(self, tensor: Tensor) -> Node:
        """The tensor with all its axes, in order."""
        value = self._tensor(tensor)
        node = value.arranged(tensor.axes)
        if len(value.labels) < tensor.rank:
            return step("broadcast", _as_array(node), shape=tensor.shape)
        return _as_array(node)

    def _tensor(self, tensor: Tensor) -> Value:
        return _total([self._term(term, tensor.shape) for term in tensor.terms])

    def _term(self, term: Term, shape: Shape, given: Value | None = None) -> tuple[bool, Value]:
        """Whether the term is negative, and its magnitude. `given` is one more factor."""
        if given is None and (rewritten := with_adjugates(term, shape)):
            return False, self._tensor(rewritten)
        rank = len(shape)
        deltas = [factor for factor in term.factors if factor.atom.op == "delta"]
        by_labels: dict[frozenset[int], list[Factor]] = defaultdict(list)
        for factor in term.factors:
            if factor not in deltas:
                by_labels[frozenset(factor.indices)].append(factor)
        scalars = by_labels.pop(frozenset(), [])
        operands = [self._operand(factors) for factors in by_labels.values()]
        lengths = {
            index: size_value(size, self._sizes)
            for factor in term.factors
            for index, size in zip(factor.indices, factor.atom.shape, strict=True)
        }
        output: Indices = tuple(range(rank))
        if given is not None:
            operands.append(ready(given))
            lengths |= {i: size_value(size, self._sizes) for i, size in given.sizes.items()}
            output += tuple(label for label in given.labels if label >= _GIVEN)
        body = [contracted(operands, output, lengths)] if operands else []
        value = self._quotient(scalars, magnitude(term.coefficient), body)
        for factor in deltas:
            value = _on_diagonal(value, factor, output)
        return term.coefficient < 0, value

    def _quotient(
        self, factors: list[Factor], scale: Rational, last: Sequence[Value] = ()
    ) -> Value:
        """A number times factors that need no summing, dividing by those with negative powers."""
        above = [self._power(f, f.power) for f in factors if f.power > 0] + list(last)
        below = [self._power(f, -f.power) for f in factors if f.power < 0]
        if 1 < scale.denominator <= _LARGEST_DIVISOR:
            below.insert(0, Value(literal(scale.denominator)))
            scale = scale.numerator
        if scale != 1 or not above:
            above.insert(0, Value(literal(scale)))
        product = reduce(partial(entrywise, "mul"), above)
        return (
            entrywise("div", product, reduce(partial(entrywise, "mul"), below))
            if below
            else product
        )

    def _power(self, factor: Factor, exponent: Rational) -> Value:
        value = self._atom(factor.atom).relabelled(factor.indices)
        if exponent.denominator == 1:
            return value if exponent == 1 else value.mapped("power", Fraction(exponent))
        value = value._replace(node=_as_array(value.node))
        return (
            value.mapped("sqrt") if exponent == Fraction(1, 2) else value.mapped("power", exponent)
        )

    def _operand(self, factors: list[Factor]) -> Operand:
        """The elementwise product of factors with the same indices."""
        atom, indices, exponent = factors[0]
        applied = None
        if len(factors) == 1 and exponent == 1 and len(indices) == len(set(indices)) == 2:
            applied = {"inv": self._solve, "group": self._distribute}.get(atom.op)
        return Operand(
            tuple(dict.fromkeys(indices)),
            cache(lambda: self._quotient(factors, 1)),
            applied and partial(applied, factors[0]),
        )

    def _solve(self, inverse: Factor, other: Value, shared: int) -> Value:
        factors, turned = self._factorised(inverse.atom.args[0])
        side = inverse.indices.index(shared)
        rest = tuple(label for label in other.labels if label != shared)
        shape = (inverse.atom.shape[0], *(other.sizes[label] for label in rest))
        op = "solve" if inverse.atom.symmetric or (side == 1) != turned else "solve_transposed"
        op = "solve_spd" if factors.op == "cholesky" else op
        node = step(op, factors, other.arranged((shared, *rest)), shape=shape)
        return Value(node, (inverse.indices[1 - side], *rest))

    def _distribute(self, bracket: Factor, other: Value, shared: int) -> Value | None:
        """(A + B)*x as A*x + B*x, where that is cheaper. A residual A − B is never split."""
        (inside,) = bracket.atom.args
        no_residual = (
            any(map(has_delta, inside.terms)) or len({t.coefficient > 0 for t in inside.terms}) == 1
        )
        nested = any(
            child.op == "group" and len(child.shape) > 1 for child in children(bracket.atom)
        )
        dense = sum(not (has_delta(term) or is_outer_product(term)) for term in inside.terms)
        if not no_residual or (nested and self._uses[bracket.atom] > 1):
            return None
        if len(other.labels) == 2 and dense > 1:
            return None
        side = bracket.indices.index(shared)
        # Within each term, the kept axis becomes index 0 and the shared one is summed.
        outside = max(_GIVEN, *other.labels) + 1
        given = other._replace(labels=tuple(1 if i == shared else outside for i in other.labels))
        parts = []
        for term in inside.terms:
            names = {1 - side: 0, side: 0 if has_delta(term) else 1}
            factors = tuple(
                Factor(atom, tuple(names.get(i, i) for i in indices), exponent)
                for atom, indices, exponent in term.factors
                if atom.op != "delta"
            )
            handed = given._replace(
                labels=tuple(names[side] if i == 1 else i for i in given.labels)
            )
            parts.append(
                self._term(Term(factors, term.coefficient), (inside.shape[1 - side],), handed)
            )
        total = _total(parts)
        back = {0: bracket.indices[1 - side], outside: sum(other.labels) - shared}
        return Value(total.node, tuple(back[label] for label in total.labels))

    def _factorised(self, matrix: Tensor) -> tuple[Node, bool]:
        """The factorisation of a matrix, and whether it is that of its transpose."""
        node = self._full(matrix)
        turned = node.op == "transpose"
        node = node.args[0] if turned else node
        return step("cholesky" if _is_spd(matrix) else "lu", node, shape=node.shape), turned

    def _atom(self, atom: Atom) -> Value:
        if atom not in self._values:
            self._values[atom] = self._evaluate(atom)._replace(symmetric=atom.symmetric)
        return self._values[atom]

    def _evaluate(self, atom: Atom) -> Value:
        axes = tuple(range(len(atom.shape)))
        match atom.op:
            case "symbol":
                return Value(nodes.symbol(atom.detail), axes)
            case "size" | "pi" | "delta":
                return Value(step(atom.op, shape=atom.shape, detail=atom.detail), axes)
            case "stacking":
                return Value(step("stacking", shape=atom.shape), axes)
            case "group":
                return self._tensor(atom.args[0])
            case "inv" | "logdet" | "det" | "detsign" | "adjugate":
                factors, turned = self._factorised(atom.args[0])
                op: str = atom.op
                source = factors.args[0]
                if op in ("inv", "logdet"):
                    op, source = op + "_spd" * (factors.op == "cholesky"), factors
                if op == "detsign" and factors.op == "cholesky":
                    return Value(literal(1))
                return Value(step(op, source, shape=atom.shape), axes[::-1] if turned else axes)
            case "log" if rewritten := logarithm_without_determinants(atom.args[0]):
                return self._tensor(rewritten)
            case "softmax" | "logsumexp":
                return self._along_axis(atom)
            case "pow":
                base, exponent = (self._tensor(arg) for arg in atom.args)
                return entrywise("pow", base._replace(node=_as_array(base.node)), exponent)
            case op if op in RESHAPES:
                return Value(_reshape(atom, [self._full(arg) for arg in atom.args]), axes)
        value = self._tensor(atom.args[0])
        return value._replace(node=_as_array(value.node)).mapped(atom.op)

    def _along_axis(self, atom: Atom) -> Value:
        (inside,) = atom.args
        value = self._tensor(inside)
        if len(value.labels) < inside.rank or value.symmetric:
            value = Value(self._full(inside), inside.axes)
        if atom.op == "softmax":
            return value.mapped("softmax", value.labels.index(inside.rank - 1))
        axis = value.labels.index(1) if atom.shape else None
        return Value(
            step("logsumexp", value.node, shape=atom.shape, detail=axis),
            inside.axes[: len(atom.shape)],
        )


def _total(parts: list[tuple[bool, Value]]) -> Value:
    """Add up magnitudes with their signs: positive ones first, and arrays before numbers."""
    if not parts:
        return Value(literal(0))
    (negative, total), *rest = sorted(parts, key=lambda part: (part[0], -part[1].node.length))
    total = total.mapped("neg") if negative else total
    for negative, value in rest:
        total = entrywise("sub" if negative else "add", total, value)
    return total


def _on_diagonal(value: Value, delta: Factor, order: Indices) -> Value:
    shape = delta.atom.shape
    if value.labels == delta.indices[:1]:
        return Value(step("diag", value.node, shape=shape), delta.indices, symmetric=True)
    identity = Value(step("delta", shape=shape), delta.indices, symmetric=True)
    return identity if value.node == literal(1) else entrywise("mul", value, identity, order)


def _as_array(node: Node) -> Node:
    """Make an array of a Python number, for functions that would refuse it or raise."""
    python = ("number", "size", "pi", "add", "sub", "neg", "mul", "div", "power")
    if node.shape or node.length > 100 or any(part.op not in python for part in nodes.walk(node)):
        return node
    return step("array", node)


def _is_spd(matrix: Tensor) -> bool:
    """Whether the declarations guarantee it: a positive sum of SPD symbols and the identity."""

    def is_spd_term(term: Term) -> bool:
        match term.factors:
            case [Factor(atom, (0, 1), 1)] if term.coefficient > 0:
                return atom.op == "delta" or (atom.op == "symbol" and atom.detail.kind == "spd")
        return False

    return bool(matrix.terms) and all(map(is_spd_term, matrix.terms))


def _reshape(atom: Atom, args: list[Node]) -> Node:
    match atom.op:
        case "vec":
            return step(
                "reshape", transposed(args[0]) if args[0].ndim == 2 else args[0], shape=atom.shape
            )
        case "unvec":
            return transposed(step("reshape", args[0], shape=atom.shape[::-1]))
        case "commutation":
            stacking = step("stacking", shape=(atom.shape[0], *atom.detail))
            return transposed(step("reshape", stacking, shape=atom.shape))
    matrices = [
        arg if arg.ndim == 2 else step("reshape", arg, shape=tuple(size or 1 for size in layout))
        for arg, layout in zip(args, atom.detail, strict=True)
    ]
    product = step("kron", *matrices, shape=atom.shape)
    return product if len(atom.shape) == 2 else step("reshape", product, shape=atom.shape)
