"""Small arguments and functions that several files of tests share."""

import numpy as np

_RNG = np.random.default_rng(1)
x, v, A = _RNG.normal(size=4), _RNG.normal(size=4), _RNG.normal(size=(4, 4))
S = A @ A.T + np.eye(4)
PARAMS = {"W": _RNG.normal(size=(3, 4)), "b": _RNG.normal(size=3), "out": [_RNG.normal(size=3)]}
X, W, b = _RNG.normal(size=(6, 3)), _RNG.normal(size=(3, 2)), _RNG.normal(size=2)


def quadratic(x, A):
    return x @ A @ x


def counted(f):
    """f, with the first argument of each call in `.seen`."""

    def wrapper(*args):
        wrapper.seen.append(args[0])
        return f(*args)

    wrapper.seen = []
    return wrapper
