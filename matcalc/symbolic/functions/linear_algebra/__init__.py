"""Inverses, determinants and factorisations, and what a matrix's form says of it."""
