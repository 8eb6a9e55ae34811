"""Takes a user's own model apart, to test a runtime on its parts and to find the one at fault."""
