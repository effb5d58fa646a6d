"""The kinds of decision, one per module, and their registry."""
