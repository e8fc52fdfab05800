"""Index form: sums of einsum-like products, in which equal expressions look alike.

`lowering` converts a matrix expression to index form, and `raising` converts it back. In between,
`linear` reads a derivative off a differential, and `shortening` looks for the shortest equal form.
`tensors` defines the data structures.
"""
