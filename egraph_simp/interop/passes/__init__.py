"""Ready passes for TVM and tinygrad. Each module imports its compiler."""
