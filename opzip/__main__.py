"""`python -m opzip`."""

import sys

from opzip.cli import main

if __name__ == "__main__":
    sys.exit(main())
