"""Lowers terms to CUDA C++, launches it, and checks what it computes."""
