"""Plant each kind of mistake in the catalogue's derivatives. The checker must catch and name it."""

import zlib
from itertools import islice

import numpy as np
import pytest

import matcalc as mc
from matcalc import identities as ids
from matcalc.checking.points.drawing import plain_values
from matcalc.identities.rules import Rule
from matcalc.symbolic.expression import nodes

DERIVATIVES = [i for i in ids.catalog() if i.kind != "equation" and not isinstance(i, Rule)]
SIZES = dict(zip("nmpqk", (3, 5, 2, 4, 2), strict=True))


def after(identity, change):
    return lambda **values: change(np.array(identity.result(**values)))


def with_first_entry(change):
    def changed(value):
        value.flat[0] = change(value.flat[0])
        return value

    return changed


def rewritten(identity, old, new):
    return mc.Formula(nodes.substitute(identity.result.node, {old: new}), identity.result.declared)


def is_square(shape):
    return len(shape) == 2 and shape[0] == shape[1]


def transposed(identity):
    return identity.result.T if is_square(identity.result.shape) else None


def assuming_symmetry(identity):
    """Write A for A'."""
    for node in nodes.walk(identity.result.node):
        if node.op == "transpose" and is_square(node.shape) and node.args[0].op == "symbol":
            return rewritten(identity, node, node.args[0])
    return None


def without_a_term(identity):
    for node in reversed(list(nodes.walk(identity.result.node))):
        if node.op in ("add", "sub") and node.args[0].shape == node.shape:
            return rewritten(identity, node, node.args[0])
    return None


def in_the_wrong_order(identity):
    for node in nodes.walk(identity.result.node):
        if node.op == "matmul" and all(is_square(arg.shape) for arg in node.args):
            return rewritten(identity, node, node.with_args(node.args[::-1]))
    return None


def one_entry_off(identity):
    change = with_first_entry(lambda entry: 1.001 * entry + 1e-3)
    return after(identity, change) if identity.result.shape else None


# Each kind of mistake, and the labels that can fit it. Dropping a term may leave a factor.
MUTATIONS = {
    "sign": (lambda i: -i.result, {"sign"}),
    "factor": (lambda i: i.result * 0.999, {"factor"}),
    "shape": (lambda i: after(i, lambda value: value[..., None]), {"shape"}),
    "nonfinite": (lambda i: after(i, with_first_entry(lambda _: np.nan)), {"nonfinite"}),
    "entries": (one_entry_off, {"entries"}),
    "transpose": (transposed, {"transpose"}),
    "symmetry": (assuming_symmetry, {"transpose"}),
    "term": (without_a_term, {"missing-term", "other", "factor", "symmetry", "entries", "chain"}),
    "order": (in_the_wrong_order, {"order", "transpose"}),
}


def differs(identity, mutant):
    """Compare with the statement itself, at values of this test's own."""
    symbols = identity.result.symbols
    point = plain_values(list(symbols.values()), SIZES, np.random.default_rng(1))
    values = dict(zip(symbols, point, strict=True))
    if not np.isfinite(identity.result(**values)).all():
        values = {name: np.abs(value) for name, value in values.items()}
    original, mutated = identity.result(**values), mutant(**values)
    return original.shape != mutated.shape or not np.allclose(original, mutated, 1e-9, 1e-12)


def mutants(kind):
    """The identities that this kind of mistake changes, in a seeded order, and their mutants."""
    order = np.random.default_rng(zlib.crc32(kind.encode())).permutation(len(DERIVATIVES))
    for identity in (DERIVATIVES[k] for k in order):
        mutant = MUTATIONS[kind][0](identity)
        if mutant is not None and differs(identity, mutant):
            yield identity, mutant


@pytest.mark.parametrize("kind", MUTATIONS)
@pytest.mark.slow
def test_mutants_are_caught_and_named(kind):
    chosen = list(islice(mutants(kind), 3))
    assert len(chosen) == 3
    for identity, mutant in chosen:
        report = mc.check(identity.formula, mutant, wrt=identity.wrt, kind=identity.kind)
        assert report.mistake in MUTATIONS[kind][1], (identity, report)
