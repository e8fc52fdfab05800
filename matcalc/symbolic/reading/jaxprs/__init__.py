"""Read a JAX function into an expression graph.

`graph` flattens its jaxpr, keeping whole the calls that `library` recognises. `reader` goes through
the steps: `rules` writes a primitive as an operation on `arrays`, and `opaque` leaves any other to
JAX. `idioms` then names what was spelled out, such as softmax. All that is for fixed sizes.
`formulas` makes a formula of it, with the symbolic sizes that `sizes` finds.
"""
