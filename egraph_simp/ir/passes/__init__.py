"""Each pass takes a block and gives an equivalent one. `ir.optimize` runs them in order."""
