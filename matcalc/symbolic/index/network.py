"""Turn one product in index form into matrix operations, by summing out one index at a time.

Indices are the vertices of a graph, with vectors on vertices and matrices on edges. A summed
vertex with at most two neighbours is a matrix product; parallel edges are an elementwise one.
A stacking is the 0/1 tensor by which `vec` maps a matrix's entries to a vector's.
"""

from collections import defaultdict

from matcalc.errors import FormulaError
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node, number
from matcalc.symbolic.expression.operators import INDEX_LETTERS, einsum, power
from matcalc.symbolic.expression.sizes import Shape, Size
from matcalc.symbolic.functions import apply
from matcalc.symbolic.index.pieces import (
    Bundle,
    Chain,
    Piece,
    as_chain,
    bundle_node,
    chain_length,
    chain_node,
    merged,
    piece_of,
    turned_bundle,
    turned_chain,
)
from matcalc.symbolic.index.tensors import Factor, Indices, Rational


class Network:
    """The graph of one term. `scalars` collects the parts that are summed away entirely."""

    def __init__(self, shape: Shape) -> None:
        self._rank = len(shape)
        self._sizes: dict[int, Size] = dict(enumerate(shape))
        self.scalars: list[tuple[Node, Rational]] = []
        self._vectors: dict[int, Bundle] = defaultdict(list)
        self._edges: dict[int, dict[int, Bundle]] = defaultdict(dict)
        self._deltas: list[Indices] = []
        self._stackings: list[Indices] = []
        self._wide: list[tuple[Node, Indices]] = []

    def add(self, factor: Factor, piece: Piece | None) -> None:
        """Add a factor, written as `piece` unless it is a delta or a stacking."""
        atom, indices, exponent = factor
        self._sizes.update(zip(indices, atom.shape, strict=True))
        if piece is None:
            (self._deltas if atom.op == "delta" else self._stackings).append(indices)
        elif not indices:
            self.scalars.append((piece.node, exponent))
        elif len(indices) == 1:
            self._vectors[indices[0]].append(((piece,), exponent))
        elif len(indices) == 2:
            self._connect(indices[0], indices[1], (piece,), exponent)
        else:
            self._wide.append((bundle_node([((piece,), exponent)]), indices))

    def body(self) -> Node | None:
        """The product without its scalar factors; None if it has no others.

        A matrix whose rows are all equal may come back as one row.
        """
        while self._sum_out_a_vertex() or self._reshape():
            pass
        if len(self._sizes) > self._rank or self._rank > 2 or self._stackings or self._wide:
            return self._index_notation()
        if self._deltas:
            diagonal = self._vectors[0]
            return _diagonal(diagonal)[0].node if diagonal else nodes.eye(self._sizes[0])
        if self._rank == 2 and (self._vectors[0] or self._edges[0]):
            return chain_node(self._take_matrix(0, 1))
        last = self._vectors[self._rank - 1]
        if not last:
            return None
        return chain_node(turned_chain(as_chain(last)) if self._rank == 2 else as_chain(last))

    def _connect(self, row: int, column: int, links: Chain, exponent: Rational = 1) -> None:
        if row == column:
            diagonal = apply("diag", _plainest(links))
            self._vectors[row].append(((piece_of(diagonal),), exponent))
        else:
            self._edges[row].setdefault(column, []).append((links, exponent))
            self._edges[column].setdefault(row, []).append((turned_chain(links), exponent))

    def _take_edge(self, row: int, column: int) -> Bundle:
        self._edges[column].pop(row, None)
        return merged(self._edges[row].pop(column, []))

    def _take_vector(self, index: int) -> Chain:
        bundle = self._vectors.pop(index, None)
        return as_chain(bundle) if bundle else (piece_of(nodes.ones(self._sizes[index])),)

    def _take_matrix(self, row: int, column: int) -> Chain:
        """Remove two vertices' vectors and the edge between them, and return them as a matrix.

        If `row` equals `column`, the matrix is diagonal.
        """
        if row == column:
            return _diagonal(self._vectors.pop(row, [])) or self._identity(row)
        edge = self._take_edge(row, column)
        is_product = len(edge) == 1 and len(edge[0][0]) > 1
        if not edge or (self._vectors[row] and self._vectors[column] and not is_product):
            outer = self._take_vector(row) + turned_chain(self._take_vector(column))
            return as_chain([(outer, 1), *edge])
        left, right = (_diagonal(self._vectors.pop(index, [])) for index in (row, column))
        return left + as_chain(edge) + right

    def _blocked(self) -> list[int]:
        """The indices of stackings and of factors with three or more axes, once for each use.

        These cannot be summed out as matrix products.
        """
        wide = [indices for _, indices in self._wide]
        return [index for indices in (*self._stackings, *wide) for index in indices]

    def _sum_out_a_vertex(self) -> bool:
        blocked = self._blocked()
        ready = [
            index
            for index in self._sizes
            if index >= self._rank and len(self._edges[index]) <= 2 and index not in blocked
        ]
        if not ready:
            return False
        # Take vertices with fewer edges first, then lighter ones, so that x'*A'*A*x is built from
        # both ends and becomes norm(A*x)^2.
        index = min(ready, key=lambda i: (len(self._edges[i]), self._weight(i)))
        match list(self._edges[index]):
            case []:
                self.scalars.append((_total(merged(self._vectors.pop(index))), 1))
            case [other]:
                self._sum_out_end(other, index)
            case [first, second]:
                left, right = self._take_edge(first, index), self._take_edge(index, second)
                middle = _diagonal(self._vectors.pop(index, []))
                self._connect(first, second, as_chain(left) + middle + as_chain(right))
        del self._sizes[index]
        return True

    def _weight(self, index: int) -> int:
        bundles = [self._vectors[index], *self._edges[index].values()]
        return sum(chain_length(links) for bundle in bundles for links, _ in bundle)

    def _sum_out_end(self, other: int, index: int) -> None:
        """Sum out the vertex `index`, whose only neighbour is `other`."""
        edge = self._take_edge(other, index)
        if self._vectors[index]:
            self._vectors[other].append((as_chain(edge) + self._take_vector(index), 1))
            return
        alone = not (self._vectors[other] or self._edges[other] or other in self._blocked())
        if alone and other >= self._rank:
            self.scalars.append((_total(min(edge, turned_bundle(edge), key=_bundle_length)), 1))
            del self._sizes[other]
        elif [p for _, p in edge] == [1, 1] and any(_is_algebraic(links) for links, _ in edge):
            self._connect(other, other, edge[0][0] + turned_chain(edge[1][0]))
        else:
            by_axis = {1: edge, 0: turned_bundle(edge)}
            axis = min(by_axis, key=lambda axis: _bundle_length(by_axis[axis]))
            total = apply("sum", bundle_node(by_axis[axis]), axis=axis)
            self._vectors[other].append(((piece_of(total),), 1))

    def _is_inner(self, indices: Indices, uses: Indices, neighbours: Indices) -> bool:
        """Whether the indices are summed, and touch only the stackings and edges given.

        `uses` lists the indices of those stackings, and `neighbours` the vertices that the edges
        may lead to.
        """
        blocked = self._blocked()
        return all(
            index >= self._rank
            and blocked.count(index) == uses.count(index)
            and set(self._edges[index]) <= set(neighbours)
            for index in indices
        )

    def _reshape(self) -> bool:
        """Read a stacking as vec, unvec or kron, where its surroundings allow."""
        for stacking in self._stackings:
            place, row, column = stacking
            gone: Indices
            if self._is_inner((row, column), stacking, (row, column)):
                stacked = apply("vec", chain_node(self._take_matrix(row, column)))
                self._vectors[place].append(((piece_of(stacked),), 1))
                gone = (row, column)
            elif self._is_inner((place,), stacking, ()):
                vector = chain_node(self._take_vector(place))
                matrix = apply("unvec", vector, *self._counts(stacking))
                self._connect(row, column, (piece_of(matrix),))
                gone = (place,)
            elif not (gone := self._kron(stacking) or self._kron_with_vector(stacking)):
                continue
            self._stackings.remove(stacking)
            for index in set(gone):
                del self._sizes[index]
            return True
        return False

    def _counts(self, stacking: Indices) -> list[Node]:
        return [nodes.size_number(self._sizes[index]) for index in stacking[1:]]

    def _kron(self, first: Indices) -> Indices:
        """Turn this stacking and another into a kron. Return the indices summed out, if any."""
        for second in self._stackings:
            for crossed in (False, True):
                fast, slow = zip(first[1:], second[1:][:: -1 if crossed else 1], strict=True)
                separate = second is not first and set(fast).isdisjoint(slow)
                if separate and all(self._is_inner(p, first + second, p) for p in (fast, slow)):
                    parts = self._take_matrix(*slow), self._take_matrix(*fast)
                    trivial = crossed and all(part[0].node.op == "eye" for part in parts)
                    links: Chain = () if trivial else (_kron(*parts),)
                    if crossed:
                        rows, columns = self._counts(second)
                        swaps = ((rows, columns), (columns, rows))
                        links += (Piece(*(apply("commutation", *pair) for pair in swaps)),)
                    self._connect(first[0], second[0], links)
                    self._stackings.remove(second)
                    return fast + slow
        return ()

    def _kron_with_vector(self, stacking: Indices) -> Indices:
        """Turn a stacking into the kron of a vector and a matrix. Return the indices summed out."""
        place, row, column = stacking
        for linked, lone in ((row, column), (column, row)):
            ends = tuple(self._edges[linked])
            lone_vector = self._is_inner((lone,), stacking, ())
            if len(ends) == 1 and lone_vector and self._is_inner((linked,), stacking, ends):
                scaling = _diagonal(self._vectors.pop(linked, []))
                matrix = scaling + as_chain(self._take_edge(linked, ends[0]))
                parts = (self._take_vector(lone), matrix)[:: 1 if lone == column else -1]
                self._connect(place, ends[0], (_kron(*parts),))
                return row, column
            if lone_vector and linked < self._rank:
                parts = (self._take_vector(lone), self._identity(linked))
                self._connect(place, linked, (_kron(*parts[:: 1 if lone == column else -1]),))
                return (lone,)
        return ()

    def _identity(self, index: int) -> Chain:
        return (piece_of(nodes.eye(self._sizes[index]), symmetric=True),)

    def _index_notation(self) -> Node | None:
        operands = [(nodes.eye(self._sizes[pair[0]]), pair) for pair in self._deltas] + self._wide
        operands += [(apply("stacking", *self._counts(s)), s) for s in self._stackings]
        operands += [(bundle_node(merged(v)), (i,)) for i, v in self._vectors.items() if v]
        for row, edges in self._edges.items():
            for column, edge in edges.items():
                other = self._edges[column][row]
                if (_bundle_length(edge), row) < (_bundle_length(other), column):
                    operands.append((bundle_node(merged(edge)), (row, column)))
        used = {index for _, indices in operands for index in indices}
        operands += [(nodes.ones(self._sizes[i]), (i,)) for i in range(self._rank) if i not in used]
        if len(self._sizes) > len(INDEX_LETTERS):
            raise FormulaError(
                f"The result needs more than {len(INDEX_LETTERS)} indices in one product."
            )
        letters = dict(zip(sorted(self._sizes), INDEX_LETTERS, strict=False))
        operands.sort(key=lambda operand: sorted(operand[1]))
        inputs = ",".join("".join(letters[i] for i in indices) for _, indices in operands)
        return einsum(f"{inputs}->{INDEX_LETTERS[: self._rank]}", *(node for node, _ in operands))


def _is_algebraic(links: Chain) -> bool:
    """Whether a matrix is a product or an inverse, which reads badly in an entrywise product."""
    return len(links) > 1 or "inv" in (links[0].node.op, links[0].flipped.op)


def _bundle_length(bundle: Bundle) -> int:
    return sum(chain_length(links) for links, _ in bundle)


def _plainest(links: Chain) -> Node:
    """A product or its transpose, whichever is shorter."""
    return chain_node(min(links, turned_chain(links), key=chain_length))


def _diagonal(vectors: Bundle) -> Chain:
    if not vectors:
        return ()
    return (piece_of(apply("diag", bundle_node(merged(vectors))), symmetric=True),)


def _kron(left: Chain, right: Chain) -> Piece:
    pairs = ((left, right), (turned_chain(left), turned_chain(right)))
    return Piece(*(apply("kron", *map(chain_node, pair)) for pair in pairs))


def _total(bundle: Bundle) -> Node:
    """The sum of all entries of an elementwise product of vectors, or of matrices."""
    node = bundle_node(bundle)
    ordered = sorted(bundle, key=lambda part: (part[1] != 1, chain_length(part[0])))
    (first, exponent), *others = ordered
    if not others and exponent == 2 and not node.is_complex:
        return power(apply("norm", chain_node(first)), number(2))
    if node.op == "abs":
        return apply("norm1", node.args[0])
    if node.op == "diag":
        return apply("tr", node.args[0])
    if exponent == 1 and others and node.ndim == 1 and all(p > 0 for _, p in others):
        return _plainest(turned_chain(first) + as_chain(others))
    if exponent == 1 and [p for _, p in others] == [1]:
        return apply("tr", _plainest(turned_chain(first) + others[0][0]))
    return apply("sum", node)
