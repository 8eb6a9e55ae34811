"""Runs a model on the operators' records, and says how far a right runtime may be from that."""
