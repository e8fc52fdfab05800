"""Read NumPy, JAX and PyTorch code with Python's own parser. Nothing is ever run.

`tree` walks the syntax tree that `parsing` makes. `library` knows the libraries' functions, with
`shapes` and `linalg`, and `arrays` gives each operation the broadcasting that it has in NumPy.
"""
