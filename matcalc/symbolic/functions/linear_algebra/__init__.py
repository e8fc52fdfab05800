"""Inverses, determinants and factorisations, and whether a matrix expression is symmetric."""
