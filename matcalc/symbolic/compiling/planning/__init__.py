"""Choose the array steps that compute an expression with the least work.

`planner` keeps each array as a sum of products (`structure`), and uses what `symmetry` knows of
its matrices. `contraction` orders each product, and `diagonals` skips the entries off a diagonal.
"""

from matcalc.symbolic.compiling.planning.planner import TYPICAL_SIZE, plan

__all__ = ["TYPICAL_SIZE", "plan"]
