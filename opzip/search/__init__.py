"""Looks for small models that a runtime fails: by drawing graphs, and by shrinking those that it does."""
