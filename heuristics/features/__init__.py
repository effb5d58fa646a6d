"""Feature extractors, and the catalog that describes each feature."""
