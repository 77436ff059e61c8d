"""Expressions as source text: C in; C, Triton and Python out."""
