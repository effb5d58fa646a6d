"""Loop rolling, the inverse of unrolling: finding repetitions in straight-line code, and emitting their loops."""
