"""Read a JAX function into an expression graph.

`graph` flattens its jaxpr, keeping whole the `known_calls`, which it tells by their `fingerprints`.
`reader` goes through the steps. `rules`, `linear_algebra` and `index_masks` write a step as an
operation on `arrays`. Any other is `opaque` and left to JAX, and may still be `entrywise`.
`idioms` then names what was spelled out, such as softmax, and cancels `roots` against squares.
All that is for fixed sizes.

`from_function` makes a formula of it. It reads a `flat_function` at several sizes, to find
symbolic ones by `size_probing` and `size_fitting`. `captured_values` completes each call.
"""
