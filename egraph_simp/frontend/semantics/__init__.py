"""Reads a kernel's syntax tree into the IR, and follows its integers, ranges and aliases."""
