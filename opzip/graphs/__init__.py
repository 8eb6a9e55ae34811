"""Draws graphs of several operators, with their expected values and bounds."""
