"""Reads the kernels of a CUDA source file into the kernel IR."""
