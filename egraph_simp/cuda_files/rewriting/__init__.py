"""From a kernel in the IR to cheaper source text."""
