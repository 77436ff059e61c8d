"""Whole kernels: their statements, their meaning, and the passes that improve them."""
