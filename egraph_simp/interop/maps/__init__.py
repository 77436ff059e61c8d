"""XLA indexing maps and MLIR affine maps."""
