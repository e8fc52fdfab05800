"""Passes that rewrite a plan for XLA. Each keeps the plan's results.

`barriers` protects the accuracy of all JAX code. `bands`, `peeling` and `layout` need known sizes,
and make kernels faster.
"""
