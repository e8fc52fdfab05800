"""Show the steps from a formula to its derivative."""
