"""expm, logm, sqrtm and powers of a matrix, their traces, and their Fréchet derivatives."""
