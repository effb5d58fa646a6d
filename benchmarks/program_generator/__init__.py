"""Seeded test programs that exercise linkage, attributes and the ABI, and their comparison with clang."""
