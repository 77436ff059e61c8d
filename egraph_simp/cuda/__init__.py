"""Optimises the kernels of a CUDA source file: syntax, semantics, rewriting, then choice."""
