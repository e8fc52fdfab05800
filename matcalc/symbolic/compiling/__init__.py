"""Compile an expression to array code. A kernel is the JAX code, for known sizes, jitted.

`planning` turns an expression into a graph of array `steps`, using the `structure` of each part
and what `symmetry` knows of its matrices. `contraction` orders each product, `diagonals` skips the
entries off a diagonal, and `work` chooses among plans.

`source` prints the plan for one of the `libraries`, after the `promotion` of real operands, and
for JAX with `barriers`, `bands`, `peeling` and a `layout` for its tensors. `kernel` runs it on the
values that `binding` has checked, and `export` makes a module of it.
"""
