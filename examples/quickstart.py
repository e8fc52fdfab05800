"""Verify matrix calculus identities against autodiff, then fit real data on the same kernels."""

import sys

import numpy as np
from sklearn.datasets import load_diabetes

import matcalc as mc
from matcalc import identities as ids

SHOWN = (
    ids.d_linear_form,
    ids.d_linear_map,
    ids.d_bilinear_form,
    ids.d_quadratic_form,
    ids.d_symmetric_quadratic_form,
    ids.d_mse,
    ids.product_rule,
    ids.bilinear_product_rule,
    ids.chain_rule,
)


def verify_identities() -> bool:
    print(f"{len(SHOWN)} of {len(ids.catalog())} identities, against jax.jacfwd and jax.jacrev\n")
    reports = []
    for identity in SHOWN:
        reports.append(identity.verify())
        print(f"  {reports[-1].verdict:6} {identity.name:27} {identity}", flush=True)
    return all(reports)


def fit_diabetes() -> bool:
    data = load_diabetes(scaled=False)
    X, y = data.data, data.target
    closed = mc.least_squares(X, y)
    descent = mc.least_squares(X, y, method="gd")

    print(f"\nLeast squares on d_mse's kernel: {len(y)} diabetes patients (Efron et al., 2004)\n")
    print(f"  {'':10}{'closed form':>16}{'gradient descent':>20}")
    estimates = np.array([np.r_[fit.intercept, fit.coef] for fit in (closed, descent)])
    for name, (first, second) in zip(["intercept", *data.feature_names], estimates.T, strict=True):
        print(f"  {name:10}{first:16.8f}{second:20.8f}")
    difference = np.abs(estimates[1] / estimates[0] - 1).max()
    print(f"\n  After {len(descent.history) - 1} steps they agree to {difference:.0e}.")
    print(f"  The residuals sum to {closed.residuals(X, y).sum():.0e}, and y to {y.sum():,.0f}.")
    print(f"  R² is {closed.r_squared:.4f}.")
    return bool(descent.converged and difference < 1e-5)


if __name__ == "__main__" and not (verify_identities() and fit_diabetes()):
    sys.exit("Something above is wrong.")
