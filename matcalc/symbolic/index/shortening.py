"""Search for the shortest form of a tensor, by multiplying out and factoring again."""

from collections import Counter
from collections.abc import Iterator

from matcalc.symbolic.index import inverses
from matcalc.symbolic.index.algebra import distribute, product_of, substitute
from matcalc.symbolic.index.atoms import mirror_of, sole_term, with_complement
from matcalc.symbolic.index.factoring import as_square, common_factors, pull, put_back
from matcalc.symbolic.index.tensors import (
    LONGEST_OPENED,
    Atom,
    Factor,
    Tensor,
    Term,
    add,
    atoms_in,
    collect,
    constant,
    length,
    needs_padding,
)

# The search's budget, in factors handled. A limit in seconds would make results vary by run.
_EFFORT = 20_000
_MOST_TERMS = 40  # Multiplying out stops beyond this.
_MOST_TERMS_FOR_MATRIX_FORM = 300
_MOST_PASSES = 3
_BRANCHES = 3  # The common factors that are tried for each sum.
_DEEPEST_FACTORING = 60  # Well within Python's limit on recursion.
_LEAST_SAVING = 0.3  # In the units of `length`, where a symbol counts 1.
_LENGTH_ROUNDING = 1e-9  # Lengths are sums of floats, so a smaller relative saving may be rounding.
_PRICE_OF_A_RESIDUAL = 0.2  # Multiply out X*w − y only to save this share of the length.


class Shortener:
    """One search for a shortest form, with its caches and its remaining budget."""

    def __init__(self) -> None:
        self._effort = _EFFORT
        self._visited: set[Atom] = set()
        self._shorter: dict[Atom, Tensor] = {}
        self._factored: dict[Tensor, Tensor] = {}

    def __call__(self, tensor: Tensor) -> Tensor:
        """An equal tensor that is no longer, and in matrix form where it has one."""
        tensor = self.in_matrix_form(tensor)
        best = self._search(self._with_short_brackets(tensor))
        # Multiplying out can create new scalar sums, which may then be shortened too.
        for _ in range(_MOST_PASSES):
            again = self._with_short_brackets(best)
            if again == best:
                break
            best = min(best, self._search(again), key=length)
        return best

    def _with_short_brackets(self, tensor: Tensor) -> Tensor:
        """The tensor with the contents of each bracket shortened, innermost first."""
        for atom in list(atoms_in(tensor, _AllButNewBrackets(self._visited))):
            self._visited.add(atom)
            shorter = self._search(substitute(atom.args[0], self._shorter))
            if shorter != atom.args[0]:
                self._shorter[atom] = shorter
        return substitute(tensor, self._shorter)

    def in_matrix_form(self, tensor: Tensor) -> Tensor:
        """Multiply out the brackets with more than two indices."""
        current = tensor
        while wide := [atom for atom in _top_atoms(current) if _is_bracket(atom, 3)]:
            current = self.expand(current, max(wide, key=lambda atom: atom.length))
            if len(current.terms) > _MOST_TERMS_FOR_MATRIX_FORM:
                return tensor
        return current

    def _search(self, tensor: Tensor) -> Tensor:
        """Factor the tensor as it is and multiplied out, then improve it one atom at a time."""
        best = self._factor(tensor)
        for start in dict.fromkeys((tensor, best)):
            for candidate in self._multiplied_out(start):
                best = _better(best, self._factor(candidate), opened=True)
        while self._effort > 0:
            candidates = (self._factor(expanded) for expanded in self._single_steps(best))
            shorter = (c for c in candidates if _better(best, c, opened=True) is not best)
            improved = next(shorter, None)
            if improved is None:
                break
            best = improved
        return best

    def _single_steps(self, tensor: Tensor) -> Iterator[Tensor]:
        """The tensor with one atom multiplied out, for each atom that can be."""
        for atom in _top_atoms(tensor):
            if self._effort > 0 and _other_form(atom) is not None:
                yield self.expand(tensor, atom)

    def _multiplied_out(self, tensor: Tensor) -> Iterator[Tensor]:
        """The tensor after each round of multiplying out its brackets, outermost first."""
        while self._effort > 0:
            atoms = _top_atoms(tensor)
            brackets = [a for a in atoms if _is_bracket(a) or _summed_bracket(a) is not None]
            mirrors = [a for a in atoms if a.op == "sigmoid" and mirror_of(a).atom in atoms]
            if not brackets and not mirrors:
                return
            atom = max(brackets or mirrors, key=lambda atom: atom.length)
            expanded = self.expand(tensor, atom)
            if expanded == tensor or len(expanded.terms) > _MOST_TERMS:
                return
            tensor = expanded
            if not any(map(_is_bracket, _top_atoms(tensor))) or len(brackets) <= 2:
                yield tensor

    def expand(self, tensor: Tensor, atom: Atom) -> Tensor:
        """The tensor with one atom multiplied out."""
        value = _other_form(atom)
        assert value is not None
        terms: list[Term] = []
        self._effort -= len(tensor.terms)
        for term in tensor.terms:
            factor = next((f for f in term.factors if f.atom == atom and _can_expand(f)), None)
            if factor is None:
                terms.append(term)
            else:
                self._effort -= len(value.terms) * len(term.factors)
                terms += distribute(term, tensor.shape, factor, value)
        return collect(tensor.shape, terms)

    def _factor(self, tensor: Tensor, depth: int = 0) -> Tensor:
        """The shortest form found by pulling out common factors."""
        tensor = as_square(with_complement(tensor))
        if len(tensor.terms) < 2 or depth > _DEEPEST_FACTORING or self._effort < -_EFFORT:
            return tensor
        if tensor not in self._factored:
            best = tensor
            self._effort -= sum(len(term.factors) for term in tensor.terms)
            for tried, (handle, holders) in enumerate(common_factors(tensor)[:_BRANCHES]):
                if tried and self._effort < _EFFORT / 2:
                    break
                self._effort -= sum(len(tensor.terms[k].factors) for k in holders)
                factor, inner, rest = pull(tensor, handle, holders)
                adds_padding = needs_padding(inner) and not needs_padding(tensor)
                if adds_padding or _splits_a_slice(tensor, inner):
                    continue
                pulled = put_back(factor, self._factor(inner, depth + 1), tensor.shape)
                best = _better(best, add(pulled, self._factor(rest, depth + 1)))
                if not rest.terms and best is not tensor and len(handle.indices) == 0:
                    break
            self._factored[tensor] = best
        return self._factored[tensor]


def opened(tensor: Tensor, held: Atom) -> Tensor:
    """Multiply out the brackets that contain the atom `held`, until there are too many terms."""
    search = Shortener()
    while len(tensor.terms) <= _MOST_TERMS:
        brackets = [a for a in _top_atoms(tensor) if _is_bracket(a) and held in atoms_in(a.args[0])]
        if not brackets:
            break
        tensor = search.expand(tensor, brackets[0])
    return tensor


class _AllButNewBrackets:
    """The `skip` set for `atoms_in` that leaves only the brackets not yet visited."""

    def __init__(self, visited: set[Atom]) -> None:
        self._visited = visited

    def __contains__(self, atom: object) -> bool:
        return isinstance(atom, Atom) and (atom.op not in ("group", "top") or atom in self._visited)


def _splits_a_slice(tensor: Tensor, inner: Tensor) -> bool:
    """Whether pulling a factor out of a vector would turn x(2:n) into a matrix times x."""
    slices = [f for term in inner.terms for f in term.factors if f.atom.op == "slice"]
    return tensor.rank < min(inner.rank, 2) and any(min(f.indices) < inner.rank for f in slices)


def _better(best: Tensor, candidate: Tensor, opened: bool = False) -> Tensor:
    """The candidate if it is enough shorter than `best`, and otherwise `best`.

    `opened` says that the candidate came from multiplying out. It must then save more if it breaks
    up a residual such as X*w − y.
    """
    current = length(best)
    saving = current - length(candidate)
    if saving <= max(_LEAST_SAVING, _LENGTH_ROUNDING * current):
        return best
    meagre = opened and saving < _PRICE_OF_A_RESIDUAL * current
    return best if meagre and _residuals(best) - _residuals(candidate) else candidate


def _residuals(tensor: Tensor) -> Counter[Atom]:
    """Count the residuals, such as X*w − y, in a tensor."""

    def is_residual(inside: Tensor) -> bool:
        plain = any([f.atom.op for f in term.factors] == ["symbol"] for term in inside.terms)
        return plain and len({term.coefficient > 0 for term in inside.terms}) == 2

    brackets = list(atoms_in(tensor, _AllButNewBrackets(set())))
    residuals = {atom for atom in brackets if atom.shape and is_residual(atom.args[0])}
    terms = (term for part in (tensor, *(atom.args[0] for atom in brackets)) for term in part.terms)
    return Counter(f.atom for term in terms for f in term.factors if f.atom in residuals)


def _can_expand(factor: Factor) -> bool:
    return factor.power == 1 or (factor.power == 2 and factor.atom.op == "sigmoid")


def _top_atoms(tensor: Tensor) -> list[Atom]:
    """The top-level atoms that occur at a power that `expand` can multiply out."""
    return list({f.atom: None for term in tensor.terms for f in term.factors if _can_expand(f)})


def _is_bracket(atom: Atom, least_rank: int = 0) -> bool:
    """Whether the atom is a bracketed sum that may be multiplied out."""
    is_sum = atom.op == "group" and len(atom.args[0].terms) > 1
    rank = len(atom.shape)
    return is_sum and rank >= least_rank and (rank > 2 or atom.length <= LONGEST_OPENED)


def _summed_bracket(atom: Atom) -> Tensor | None:
    """sum(a) + sum(b) for the scalar sum(a + b)."""
    match sole_term(atom):
        case Term([Factor(inner, _, 1) as factor]) as term if not atom.shape and _is_bracket(inner):
            return collect((), distribute(term, (), factor, inner.args[0]))
    return None


def _other_form(atom: Atom) -> Tensor | None:
    """An atom's expansion, such as a bracket's sum or inv(B)*inv(A) for inv(A*B); or None."""
    if _is_bracket(atom):
        return atom.args[0]
    if (summed := _summed_bracket(atom)) is not None:
        return summed
    if atom.op == "sigmoid":
        return add(constant(1, atom.shape), product_of([mirror_of(atom)], atom.shape, -1))
    if atom.op == "inv" and (links := inverses.square_factors(atom.args[0])):
        return inverses.matrix_product(*map(inverses.inverse, reversed(links)))
    return None
