"""Read-only analyses of IR."""
