// The host has no floats of 8 bits. This lets a file that only includes their header compile.
