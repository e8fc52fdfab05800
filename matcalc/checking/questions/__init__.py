"""Turn what a caller passed, functions or formulas, into problems, and their reports into one."""
