"""Expressions as the objects of SymPy, TVM and tinygrad."""
