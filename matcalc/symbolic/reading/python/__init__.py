"""Read NumPy, JAX and PyTorch code with Python's own parser. Nothing is ever run.

`tree` walks the syntax tree, `library` knows the libraries' functions, and `arrays` gives each
operation the shapes and broadcasting that it has in NumPy.
"""
