"""Writes cases as plain files and as C sources."""
