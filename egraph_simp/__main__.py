"""`python -m egraph_simp` is `egraph-simp`."""

import sys

from egraph_simp.cli import main

if __name__ == "__main__":
    sys.exit(main())
