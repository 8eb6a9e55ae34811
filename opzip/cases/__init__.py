"""The registry, grids, labels, seeds and data recipes. Nothing here imports TensorFlow."""
