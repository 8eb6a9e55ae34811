"""Reads, cuts and writes .tflite flatbuffers. Nothing here imports TensorFlow."""
