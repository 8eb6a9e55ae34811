"""Turns grid points into confirmed cases, and packs them."""
