"""Eigenvalues and singular values, with derivatives that hold where they are equal."""
