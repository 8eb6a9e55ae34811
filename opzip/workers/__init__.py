"""The pool of worker processes, on this machine or a cluster."""
