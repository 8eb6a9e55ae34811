"""One record for each operator, in a module for each family. `opzip.ops.table` finds them."""
