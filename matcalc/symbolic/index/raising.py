"""Write a tensor in matrix notation, or in index notation where it has no matrix form."""

from collections import Counter
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial

from matcalc.symbolic.calculus.rewriting import polished
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import ONE, Node
from matcalc.symbolic.expression.operators import flipped, power, sub
from matcalc.symbolic.functions import FUNCTIONS, apply
from matcalc.symbolic.functions.unspecified import called
from matcalc.symbolic.index.atoms import bracketed, mirror_of
from matcalc.symbolic.index.network import Network
from matcalc.symbolic.index.pieces import Piece, piece_of, shorter_piece
from matcalc.symbolic.index.sums import Summand, sum_node
from matcalc.symbolic.index.tensors import (
    Atom,
    Tensor,
    Term,
    atoms_in,
    children,
    length,
    scaled,
    term_length,
    transposed,
    used_axes,
    whole,
)

# Index form stores these with the operand or its transpose, whichever sorts first.
_TRANSPOSABLE = ("inv", "det", "logdet", "softmax", "logsumexp")
_ENTRYWISE: dict[str, Callable[..., Node]] = {"pow": power, "call_on_entries": called}


def raised(tensor: Tensor, spellings: Mapping[Tensor, Node], row: bool = False) -> Node:
    """Write `tensor`, with the user's own `spellings` for the parts of it that have one."""
    node = _Writer(tensor, spellings).best(tensor)
    return polished(flipped(node) if row else node)


class _Writer:
    def __init__(self, root: Tensor, spellings: Mapping[Tensor, Node]) -> None:
        self._spellings = spellings
        # The scale at which the user wrote each bracket, such as −1 for y − X*w.
        self._scales = {
            term.factors[0].atom: Fraction(term.coefficient)
            for term in (bracketed(x) for x in reversed(list(spellings)) if len(x.terms) > 1)
        }
        atoms = list(atoms_in(root))
        self._uses = Counter({f.atom for term in root.terms for f in term.factors})
        self._uses.update(child for atom in atoms for child in set(children(atom)))
        self._signs: dict[Atom, int] = {}  # The sign with which a bracketed product is written.
        self._pieces: dict[tuple[Atom, Fraction], Piece] = {}
        # Inner atoms are written first, so that deep formulas need no deep recursion.
        for atom in atoms:
            for scale in self._choices(atom) if atom.op not in ("delta", "stacking") else ():
                self._piece(atom, scale)

    def best(self, tensor: Tensor) -> Node:
        """The shortest of: the sum, the transpose of its transpose, and the user's spelling."""
        node = self._sum(tensor)
        if tensor.rank == 2 and len(tensor.terms) > 1:
            turned = flipped(self._sum(transposed(tensor)))
            node = turned if turned.length + 2 <= node.length else node
        written = self._spellings.get(tensor, node)
        return written if written.length <= node.length else node

    def _node(self, tensor: Tensor) -> Node:
        return self._spellings.get(tensor) or self._sum(tensor)

    def _sum(self, tensor: Tensor, broadcast: bool = False) -> Node:
        summands = [self._summand(term, tensor) for term in tensor.terms]
        return sum_node(summands, tensor.shape, broadcast)

    def _choices(self, atom: Atom) -> list[Fraction]:
        """The scales at which a bracket may be written, the preferred first: a − b or b − a."""
        scale = self._scales.get(atom, Fraction(1))
        terms = atom.args[0].terms if atom.op == "group" else ()
        if len(terms) == 1:
            if atom not in self._signs:
                is_negative = self._summand(terms[0], atom.args[0]).coefficient < 0
                self._signs[atom] = -1 if is_negative else 1
            return [Fraction(self._signs[atom])]
        if len({term.coefficient > 0 for term in terms}) < 2:
            return [scale]
        # Keep the user's sign for 1 − p, and for a bracket that occurs several times.
        one_minus = not terms[0].factors and terms[0].coefficient * scale > 0
        settled = atom in self._scales and (one_minus or self._uses[atom] > 1)
        return [scale] if settled else [scale, -scale]

    def _summand(self, term: Term, tensor: Tensor) -> Summand:
        scales = {f: self._choices(f.atom)[0] for f in term.factors if f.power.denominator == 1}
        coefficient = Fraction(term.coefficient)
        for factor, scale in scales.items():
            coefficient /= scale ** int(factor.power)
        if coefficient < 0:  # Write −(a − b) as b − a, if some bracket can take the sign.
            for factor in scales:
                if factor.power > 0 and factor.power % 2 and len(self._choices(factor.atom)) > 1:
                    scales[factor], coefficient = -scales[factor], -coefficient
                    break
        network = Network(tensor.shape)
        for factor in term.factors:
            plain = factor.atom.op in ("delta", "stacking")
            scale = scales.get(factor, Fraction(1))
            network.add(factor, None if plain else self._piece(factor.atom, scale))
        body = network.body()
        return Summand(coefficient, network.scalars, body, term_length(term, 0))

    def _piece(self, atom: Atom, scale: Fraction = Fraction(1)) -> Piece:
        if (atom, scale) not in self._pieces:
            self._pieces[atom, scale] = self._write(atom, scale)
        return self._pieces[atom, scale]

    def _write(self, atom: Atom, scale: Fraction) -> Piece:
        match atom.op:
            case "symbol":
                return piece_of(nodes.symbol(atom.detail), atom.symmetric)
            case "size":
                return piece_of(nodes.size_number(atom.detail))
            case "pi":
                return piece_of(nodes.PI)
            case "group":
                return self._bracket(scaled(atom.args[0], scale), atom.symmetric)
            case "sigmoid" if complement := self._complement(atom):
                return complement
        spelled = self._spellings.get(whole(atom))
        if spelled and spelled.op in FUNCTIONS and FUNCTIONS[spelled.op].family == "entrywise":
            return piece_of(spelled, atom.symmetric)
        is_entrywise = atom.op == "pow" or FUNCTIONS[atom.op].family == "entrywise"
        if not (is_entrywise or (atom.op in _TRANSPOSABLE and atom.args[0].rank <= 2)):
            operands = tuple(map(self._node, atom.args))
            return piece_of(Node(atom.op, operands, atom.shape, False, atom.detail), atom.symmetric)
        turned = self._is_plainer_transposed(
            max(atom.args, key=lambda arg: (len(used_axes(arg)), length(arg)))
        )
        args = [transposed(arg) if turned else arg for arg in atom.args]
        if is_entrywise:
            entries = self._broadcasting(args)
            node = _ENTRYWISE.get(atom.op, partial(apply, atom.op))(*entries)
        else:
            axis = int(not turned) if atom.detail and args[0].rank == 2 else None
            node = apply(atom.op, self._node(args[0]), axis=axis)
        piece = piece_of(node, atom.symmetric)
        return piece.turned() if turned and node.ndim == 2 else piece

    def _broadcasting(self, args: list[Tensor]) -> list[Node]:
        """Write an entrywise function's operands. If one has the full shape, the rest broadcast."""
        rank = args[0].rank
        written = [
            self._node(arg) if len(used_axes(arg)) == rank else self._sum(arg, broadcast=True)
            for arg in args
        ]
        if all(node.ndim < rank for node in written):
            written[0] = self._node(args[0])
        return written

    def _is_plainer_transposed(self, tensor: Tensor) -> bool:
        if tensor.rank != 2:
            return False
        turned = transposed(tensor)
        if (tensor in self._spellings) != (turned in self._spellings):
            return turned in self._spellings
        return self._node(turned).length < self._node(tensor).length

    def _bracket(self, tensor: Tensor, symmetric: bool) -> Piece:
        if tensor.rank != 2 or symmetric:
            return piece_of(self._node(tensor), symmetric)
        turned = transposed(tensor)
        upright, sideways = map(self._was_written, (tensor, turned))
        if upright == sideways:
            return shorter_piece(self._node(tensor), self._node(turned))
        if upright:
            return piece_of(self._node(tensor))
        return piece_of(self._node(turned)).turned()

    def _was_written(self, tensor: Tensor) -> bool:
        """Whether the user wrote this sum or its negative, and not just as a transpose."""
        spellings = (self._spellings.get(scaled(tensor, sign)) for sign in (1, -1))
        return any(node and node.op != "transpose" for node in spellings)

    def _complement(self, atom: Atom) -> Piece | None:
        """1 − sigmoid(z) for sigmoid(−z), if sigmoid(z) occurs too and is the plainer one."""
        mirror = mirror_of(atom)
        if not self._uses[mirror.atom] or self._sort_key(atom) <= self._sort_key(mirror.atom):
            return None
        piece = self._piece(mirror.atom)
        piece = piece.turned() if mirror.indices == (1, 0) else piece
        if piece.node.op == "transpose":
            return piece_of(sub(ONE, piece.flipped)).turned()
        return piece_of(sub(ONE, piece.node), atom.symmetric)

    def _sort_key(self, atom: Atom) -> tuple[int, bool, int]:
        """Sort key for sigmoid(z) against sigmoid(−z): fewer minus signs, then as typed."""
        (inside,) = atom.args
        forms = [inside, transposed(inside)] if inside.rank == 2 else [inside]
        negatives = sum(term.coefficient < 0 for term in inside.terms)
        return negatives, not any(form in self._spellings for form in forms), atom
