"""Read a JAX function into an expression graph.

| Modules | Their job |
|---|---|
| `graph`, `equations` | Flatten a jaxpr into values and steps, and run any of them again |
| `known_calls`, `fingerprints` | Recognise JAX's own functions, such as `solve` |
| `reader`, `arrays`, `naming` | Give each value an expression, at fixed sizes |
| `rules`, `linear_algebra`, `index_masks` | The expression for each primitive |
| `opaque`, `entrywise` | Leave a step with no rule to JAX, as a function symbol: a "part" |
| `idioms`, `square_roots` | Rewrite what JAX spells out, such as softmax, in the usual notation |
| `from_function`, `flat_function` | Make a formula of a function and example arguments |
| `size_probing`, `size_fitting` | Find symbolic sizes by reading the function at other shapes |
| `captured_values` | Supply the closed-over arrays and the parts when the formula is called |
"""
