"""Turns grid points into confirmed cases. The only package that imports TensorFlow."""
