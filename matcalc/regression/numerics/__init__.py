"""The solvers, which see only scaled rows, and take NumPy and JAX arrays alike."""
