"""Reads, splits and writes .tflite flatbuffers. Nothing here imports TensorFlow."""
