"""Gradient descent and Newton's method, for any kernel."""

from matcalc.optimize.minimization import minimize
from matcalc.optimize.result import Result

__all__ = ["Result", "minimize"]
