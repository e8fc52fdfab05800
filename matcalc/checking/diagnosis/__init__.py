"""Name the mistake in a claim that is wrong, and say what would mend it."""
