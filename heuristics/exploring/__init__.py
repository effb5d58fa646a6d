"""The search: its entry point, the explorer that strategies drive, and the built-in strategies."""
