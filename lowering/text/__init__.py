"""Prints terms, functions and kernels as source text."""
