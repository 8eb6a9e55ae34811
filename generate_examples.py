"""Writes zips of TFLite models, inputs and expected outputs; the same as `opzip generate`."""

import sys

from opzip.cli import main

if __name__ == "__main__":
    sys.exit(main(["generate", *sys.argv[1:]]))
