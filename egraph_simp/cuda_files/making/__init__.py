"""Makes launches for a kernel from the types of its parameters."""
