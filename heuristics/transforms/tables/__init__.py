"""Narrowing of constant tables: the choice of a smaller layout, and the rewrite of the accesses."""
