"""Functions that reduce, rearrange or multiply arrays."""
