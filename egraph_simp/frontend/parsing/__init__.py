"""Turns a CUDA file into typed syntax trees, through clang."""
