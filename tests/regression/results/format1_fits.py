"""The objects in `format1.pickle`. Release 0.1.0 wrote it: run this file with that release."""

import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import matcalc as mc
from matcalc import sklearn as estimators

FILE = Path(__file__).with_name("format1.pickle")
T = np.arange(30.0)
X = np.column_stack([np.sin(T), np.cos(3 * T), T % 4])
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
Y = 2 + X @ [1, -2, 0.5] + np.sin(11 * T)
WEIGHTS = 1 + T % 3
TWO, THREE = np.where(np.sin(5 * T) + X[:, 0] > 0, "yes", "no"), (T * T // 7).astype(int) % 3

FITS = {
    "least_squares": lambda: mc.least_squares(FRAME, Y, weights=WEIGHTS),
    "no_intercept": lambda: mc.least_squares(X, Y, intercept=False),
    "descent": lambda: mc.least_squares(X, Y, method="gd"),
    "two_targets": lambda: mc.ridge(X, np.c_[Y, Y**2], 2.0),
    "ridge_path": lambda: mc.ridge_path(FRAME, Y, [0.1, 1.0, 10.0]),
    "lasso": lambda: mc.lasso(FRAME, Y, 0.1, weights=WEIGHTS, l1_ratio=0.8),
    "lasso_path": lambda: mc.lasso_path(X, Y, [1.0, 0.1]),
    "logistic": lambda: mc.logistic(FRAME, TWO, weights=WEIGHTS),
    "multinomial": lambda: mc.logistic(X, THREE, 1.0),
    "lda": lambda: mc.lda(FRAME, THREE, shrinkage=0.1),
}
ESTIMATORS = {
    "LinearRegression": Y,
    "Ridge": Y,
    "Lasso": 5 * Y,
    "LogisticRegression": TWO,
    "LinearDiscriminantAnalysis": THREE,
}


def stream(intercept, rows):
    running = mc.RunningLeastSquares(intercept)
    for part in np.array_split(np.arange(rows), [14]):
        running.update(FRAME.iloc[part], Y[part], WEIGHTS[part])
    return running


if __name__ == "__main__":
    stored = {name: fit() for name, fit in FITS.items()}
    stored |= {name: getattr(estimators, name)().fit(FRAME, y) for name, y in ESTIMATORS.items()}
    stored |= {("stream", intercept): stream(intercept, 20) for intercept in (True, False)}
    stored["empty"] = mc.RunningLeastSquares()
    stored["batch"] = jax.vmap(lambda y: mc.least_squares(X, y))(jnp.stack([Y, 2 * Y]))
    FILE.write_bytes(pickle.dumps({name: pickle.dumps(value) for name, value in stored.items()}))
