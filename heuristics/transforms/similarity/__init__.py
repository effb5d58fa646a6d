"""Finding and emitting common code, for merging, branch fusion and outlining."""
