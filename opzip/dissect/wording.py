"""Nodes as text."""

import collections
from collections.abc import Iterator, Sequence

from opzip.dissect.subject import Subject

_LISTED_NODES = 8


def listed(nodes: Sequence[int | str]) -> str:
    more = f" and {len(nodes) - _LISTED_NODES} more" if len(nodes) > _LISTED_NODES else ""
    return f"node{'s' * (len(nodes) > 1)} {', '.join(map(str, nodes[:_LISTED_NODES]))}{more}"


def by_reason(subject: Subject, verb: str, reasons: dict[int, str]) -> Iterator[str]:
    """A line for each operator and reason."""
    grouped = collections.defaultdict(list)
    for node, reason in sorted(reasons.items()):
        grouped[subject.operator(node).name, reason].append(node)
    return (f"{verb} {name} at {listed(nodes)}: {reason}" for (name, reason), nodes in grouped.items())
