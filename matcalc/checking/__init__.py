"""Decide whether a derivative is right, then name the mistake.

`interface` and `questions` turn a call into a `Problem`. From there data runs one way, driven by
`examination`: `subjects`, `points`, `reference`, `verdict`, `diagnosis`. `kinds` is the table of
what a claim can be.
"""

from matcalc.checking.interface import check, equivalent
from matcalc.checking.report import Report

__all__ = ["Report", "check", "equivalent"]
