"""Each pass takes a block and gives an equivalent one. `kernel.optimize` runs them in order."""
