"""What the source means by the rules of C: from trees to the kernel IR."""
