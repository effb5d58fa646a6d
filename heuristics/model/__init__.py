"""The model file, inference and exports. The launcher imports this package, so it must not import pandas."""
