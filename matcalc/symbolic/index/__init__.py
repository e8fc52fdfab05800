"""Index form: sums of einsum-like products, in which equal expressions look alike.

`lowering` brings a matrix expression here and `raising` takes it back. In between, `linear`
reads a derivative off a differential, and `shortening` looks for the shortest equal form.
"""
