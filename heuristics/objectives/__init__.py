"""What a search minimises.

`objective.py` defines the interface, and `size/`, `runtime/` and `cycles/` implement it. A new objective is a subclass
of `Objective` in a package beside those, with its name in `registry.py`.
"""
