"""How to make a valid node of each operator on the tensors at hand, for opzip.graphs."""
