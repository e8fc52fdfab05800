"""Other libraries' least squares, each at its fastest setting. Missing ones are skipped."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Solver = Callable[[np.ndarray, np.ndarray, bool], np.ndarray]
"""Takes X, y and whether there is an intercept. Returns the intercept, then the coefficients."""


def optional(name: str) -> Any:
    """The module, or None if its package is not installed."""
    return import_module(name) if find_spec(name.partition(".")[0]) else None


def in_float64(function: Callable[..., Any]) -> Callable[..., np.ndarray]:
    """A jitted function from NumPy arrays to a NumPy array."""
    compiled = jax.jit(function)

    def run(*arrays: Any) -> np.ndarray:
        with jax.enable_x64(True):
            return np.asarray(compiled(*arrays))

    return run


def _with_ones(solve: Callable[[np.ndarray, np.ndarray], Any]) -> Solver:
    def fit(X: np.ndarray, y: np.ndarray, intercept: bool) -> np.ndarray:
        return np.asarray(solve(np.column_stack([np.ones(len(X)), X]) if intercept else X, y))

    return fit


def least_squares_peers() -> dict[str, Solver]:
    """The installed peers by name."""
    from scipy import linalg

    def by_scipy(A: np.ndarray, y: np.ndarray) -> np.ndarray:
        return linalg.lstsq(A, y, lapack_driver="gelsy", check_finite=False)[0]

    peers = {
        "NumPy": _with_ones(lambda A, y: np.linalg.lstsq(A, y)[0]),
        "SciPy": _with_ones(by_scipy),
        "JAX": _with_ones(in_float64(lambda A, y: jnp.linalg.lstsq(A, y)[0])),
    }
    if models := optional("sklearn.linear_model"):

        def by_sklearn(X: np.ndarray, y: np.ndarray, intercept: bool) -> np.ndarray:
            model = models.LinearRegression(fit_intercept=intercept).fit(X, y)
            return np.r_[model.intercept_, model.coef_] if intercept else model.coef_

        peers["scikit-learn"] = by_sklearn
    if torch := optional("torch"):

        def by_torch(A: np.ndarray, y: np.ndarray) -> Any:
            column = torch.from_numpy(y[:, None].copy())
            return torch.linalg.lstsq(torch.from_numpy(A), column, driver="gels").solution[:, 0]

        peers["PyTorch"] = _with_ones(by_torch)
    if lineax := optional("lineax"):

        def by_lineax(A: Any, y: Any) -> Any:
            return lineax.linear_solve(lineax.MatrixLinearOperator(A), y, lineax.QR()).value

        peers["Lineax"] = _with_ones(in_float64(by_lineax))
    return peers
