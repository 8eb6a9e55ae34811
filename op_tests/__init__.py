"""The catalogue: one module per operator family, found by listing this folder."""
