"""Compile an expression to array code. A kernel is the JAX code, for known sizes, jitted.

`planning` turns an expression into a graph of array `steps`, using the `structure` of each part,
with `contraction` to order each product and `work` to choose among plans. `source` prints the
plan for one of the `libraries`, with `barriers` for JAX. `kernel` runs it on the values that
`binding` has checked, and `export` makes a module of it.
"""
