"""Estimates of what constant folding removes after unrolling or inlining."""
