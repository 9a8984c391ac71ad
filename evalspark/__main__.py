"""`python -m evalspark`."""

import sys

from evalspark.cli import main

if __name__ == "__main__":
    sys.exit(main())
