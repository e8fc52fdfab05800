"""Decide whether a derivative is right, then name the mistake.

`interface` turns a call into a `Problem`, by way of `callables` or of `claims` and `formulas`.
`reference` measures the true derivative, `comparison` sets the error bars, `verdict` decides,
and `diagnosis` looks for the repair that makes a wrong claim right.
"""

from matcalc.checking.interface import check, equivalent
from matcalc.checking.report import Report

__all__ = ["Report", "check", "equivalent"]
