"""Decide whether a derivative is right, then name the mistake.

`interface` and `questions` turn a call into a `Problem`. `examination` then takes it through the
stages `subjects`, `points`, `reference`, `verdict` and `diagnosis`, in that order. `kinds` lists
the derivatives that a claim can be: gradient, Jacobian and so on.
"""

from matcalc.checking.interface import check, equivalent
from matcalc.checking.report import Report

__all__ = ["Report", "check", "equivalent"]
