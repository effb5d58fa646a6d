"""Writing, reading, summarising and replaying run directories."""
