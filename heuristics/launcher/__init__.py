"""`heuristics cc`, the compiler launcher."""
