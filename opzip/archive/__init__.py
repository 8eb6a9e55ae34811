"""Writes and reads the zips."""
