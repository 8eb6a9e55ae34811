"""The integers that quantized kernels store, under each convention of rounding. The records name these functions."""
