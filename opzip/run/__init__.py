"""Runs archives on runtimes and judges the results. Nothing here imports TensorFlow."""
