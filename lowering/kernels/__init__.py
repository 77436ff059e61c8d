"""Whole kernels as CUDA text, and their launches."""
