"""Compile an expression to array code. A kernel is the JAX code, for known sizes, jitted.

`scheduling` turns index form into a graph of array `steps`, with `contraction` ordering each
product, and `source` prints that graph for one of the `libraries`.
"""
