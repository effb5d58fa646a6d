"""The size objective: the linked size of a project."""
