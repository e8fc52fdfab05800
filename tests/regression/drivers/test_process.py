"""A fit leaves the process as it found it."""

import subprocess
import sys
import warnings

import pytest
from numpy.testing import assert_allclose
from threadpoolctl import ThreadpoolController, threadpool_limits

import matcalc as mc
from matcalc.regression.numerics import kernels
from tests.regression.exact import correlated


@pytest.mark.slow
def test_numpy_fits_do_not_start_a_backend():
    """A forked process hangs if one has started. JAX refuses to set the device count after it."""
    program = """
import jax, numpy as np, matcalc as mc
X = np.random.default_rng(0).normal(size=(100_000, 3))
y = X[:, 0] + np.sin(np.arange(len(X)))
mc.least_squares(X, y, method="gd").summary(X, y, robust="HC3")
mc.lasso(X, y, 0.1, method="proximal"), mc.lasso_path(X, y, penalty="l2"), mc.ridge_path(X, y)
mc.logistic(X, y > 0).predict(X), mc.lda(X, y > 0), mc.glm(X, y, "sqrt(1 + (y - eta)^2)").p_values
mc.RunningLeastSquares().update(X, y).fit(), mc.linalg.left_inverse(X[:9])
jax.config.update("jax_num_cpu_devices", 3)
assert jax.device_count("cpu") == 3
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("shape", [(60_000, 8), (40, 900)])
def test_blas_keeps_its_threads_during_a_fit(shape, monkeypatch):
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    seen, gram = set(), kernels.gram

    def watched(matrix):
        seen.add(tuple(blas.num_threads for blas in libraries))
        return gram(matrix)

    monkeypatch.setattr(kernels, "gram", watched)
    alone = mc.lasso(*correlated(*shape), 0.1)
    seen.clear()
    with threadpool_limits(2, "blas"):
        assert_allclose(mc.lasso(*correlated(*shape), 0.1).coef, alone.coef, atol=1e-10)
    assert seen == {(2,) * len(libraries)}


def test_linalg_leaves_the_warning_filters_alone(monkeypatch):
    X, y = correlated(9, 2)
    with monkeypatch.context() as patch:
        patch.setattr(warnings, "catch_warnings", None)
        assert abs(mc.linalg.project(X.repeat(2, 1), y).residual @ X).max() < 1e-12
