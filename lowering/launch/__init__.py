"""Compiles CUDA source, launches it on a GPU or on the host, and checks what it computes."""
