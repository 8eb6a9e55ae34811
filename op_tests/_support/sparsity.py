"""The levels of a sparse tensor's layout."""

from typing import Any

from ai_edge_litert import schema_py_generated as schema

from zip_test_utils import Array


def dense_level(size: int) -> Any:
    level = schema.DimensionMetadataT()
    level.denseSize = size
    return level


def sparse_level(kept: Array, index_dtype: str = "int32") -> Any:
    """Compressed to the columns that each row of `kept` marks."""
    vector = f"{index_dtype.title()}Vector"
    level = schema.DimensionMetadataT()
    level.format = schema.DimensionType.SPARSE_CSR
    level.arraySegmentsType = level.arrayIndicesType = getattr(schema.SparseIndexVector, vector)
    level.arraySegments, level.arrayIndices = (getattr(schema, f"{vector}T")() for _ in range(2))
    level.arraySegments.values = [0, *kept.sum(axis=1).cumsum().tolist()]
    level.arrayIndices.values = kept.nonzero()[1].tolist()
    return level
