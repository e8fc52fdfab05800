"""What each spectral function means, by NumPy and SciPy, for the test over the whole table."""

from functools import partial

import numpy as np
import scipy.linalg


def frechet(function, A, E):
    """The corner of f([A E; 0 A])."""
    return function(np.block([[A, E], [0 * A, A]]))[: len(A), len(A) :]


def first_derivative(function, order, A):
    assert order == 1
    units = np.eye(A.size).reshape(-1, *A.shape)
    return np.stack([frechet(function, A, E) for E in units], -1).reshape(A.shape * 2)


def divdiff(x, y, slopes):
    return (y[:, None] - y + np.diag(slopes)) / (x[:, None] - x + np.eye(len(x)))


def singular_vectors(X):
    U, _, Vt = np.linalg.svd(X, full_matrices=False)
    return {"left": U, "right": Vt.T}


SPECTRAL_MEANINGS = {
    "eigvals": np.linalg.eigvalsh,
    "eigvecs": lambda A: np.linalg.eigh(A)[1],
    "svals": scipy.linalg.svdvals,
    "nuclear_norm": partial(np.linalg.norm, ord="nuc"),
    "powm": scipy.linalg.fractional_matrix_power,
    "divdiff": divdiff,
    "pseudo_reciprocal": lambda x: np.diag(np.linalg.pinv(np.diag(x))),
}
for name in ("expm", "logm", "sqrtm"):
    SPECTRAL_MEANINGS |= {
        name: (function := getattr(scipy.linalg, name)),
        f"{name}_frechet": partial(frechet, function),
        f"{name}_derivative": partial(first_derivative, function),
    }
for end, k in (("min", 0), ("max", -1)):
    SPECTRAL_MEANINGS |= {
        f"lambda_{end}": lambda A, k=k: np.linalg.eigvalsh(A)[k],
        f"eigvec_{end}": lambda A, k=k: np.linalg.eigh(A)[1][:, k],
        f"sigma_{end}": lambda X, k=k: scipy.linalg.svdvals(X)[~k],
    }
    for side in ("left", "right"):
        SPECTRAL_MEANINGS |= {
            f"{side}_svecs": lambda X, side=side: singular_vectors(X)[side],
            f"{side}_svec_{end}": lambda X, side=side, k=k: singular_vectors(X)[side][:, ~k],
        }
