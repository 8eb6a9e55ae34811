"""The conformance suite for anything that runs .tflite models."""

__version__ = "0.1.0"
