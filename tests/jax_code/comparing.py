import jax
import numpy as np


def draw(*shapes, seed=0, dtype=float):
    rng = np.random.default_rng(seed)
    return [jax.numpy.asarray(rng.normal(size=shape), dtype) for shape in shapes]


def assert_same(got, truth, tolerance=1e-9):
    """The trees, shapes and dtypes are equal, and the values to a tolerance of the largest."""
    assert jax.tree.structure(got) == jax.tree.structure(truth)
    for a, b in zip(*(map(np.asarray, jax.tree.leaves(x)) for x in (got, truth)), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if b.dtype != jax.dtypes.float0:
            a, b = a.astype(complex), b.astype(complex)
            assert np.isfinite(b).all()
            np.testing.assert_allclose(a, b, 0, tolerance * max(np.abs(b).max(initial=0), 1))
