"""Builds TensorFlow graphs, runs them and converts them. The only package that imports TensorFlow."""
