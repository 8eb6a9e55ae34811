"""Gets TensorFlow's answer for a graph.

Setting up a session takes longer than the rest of a small case, so a stateless graph is run kernel by kernel. Anything
else, and any error, goes to a real session, which has the last word.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from opzip.convert import private

_kernels = functools.cache(private.Kernels)


def forget_kernels() -> None:
    if _kernels.cache_info().currsize:
        _kernels().forget()


class Session:
    """What `make_test_inputs` gets as `sess`."""

    def __init__(self, graph: tf.Graph, fast: bool) -> None:
        self.graph = graph
        self.last_feeds: Mapping[Any, Any] = {}
        self.is_fast = fast
        self._real: Any = None
        self._graph_def: Any = None
        self._graph_version = -1

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    @property
    def real(self) -> Any:
        if self._real is None:
            config = _config(optimize=False) if self.is_fast else None
            self._real = tf.compat.v1.Session(graph=self.graph, config=config)
        return self._real

    @property
    def graph_def(self) -> Any:
        if self._graph_version != self.graph.version:
            self._graph_def, self._graph_version = self.graph.as_graph_def(), self.graph.version
        return self._graph_def

    def close(self) -> None:
        if self._real is not None:
            self._real.close()
            self._real = None

    def release(self) -> None:
        """Closes it unless it holds variables' values, which the plain route may yet need."""
        if not self.graph.get_collection("variables"):
            self.close()

    def run(self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None, **more: Any) -> Any:
        self.last_feeds = feed_dict or {}
        if self.is_fast and self._real is None and not more:
            try:
                return self._run_kernels(fetches, self.last_feeds)
            except (_NeedsSession, tf.errors.OpError, ValueError, TypeError, OverflowError):
                pass
        try:
            return self.real.run(fetches, feed_dict, **more)
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) as error:
            if "NHWC" not in error.message:
                raise
        # The CPU kernels lack NCHW unless oneDNN is on, which compiles code for each new shape.
        self.close()
        self._real = tf.compat.v1.Session(graph=self.graph, config=_config(optimize=True))
        with self.graph.as_default():  # the optimizer leaves a fetched node as it is
            fetches = tf.nest.map_structure(lambda item: tf.identity(item) if tf.is_tensor(item) else item, fetches)
        return self._real.run(fetches, feed_dict, **more)

    def _run_kernels(self, fetches: Any, feeds: Mapping[Any, Any]) -> Any:
        wanted = fetches if type(fetches) in (list, tuple) else [fetches]
        if not all(isinstance(tensor, tf.Tensor) and tensor.graph is self.graph for tensor in [*wanted, *feeds]):
            raise _NeedsSession
        kernels = _kernels()
        values: dict[str, list[Any]] = {}
        for tensor, value in feeds.items():
            array = np.asarray(value, tensor.dtype.as_numpy_dtype)
            if tensor.op.type != "Placeholder" or not tensor.shape.is_compatible_with(array.shape):
                raise _NeedsSession
            values[tensor.op.name] = [kernels.tensor(array, tensor.dtype.as_datatype_enum)]
        for node in self.graph_def.node:  # in the order of their creation, so operands come first
            if node.name in values:
                continue
            if node.op == "Const":
                proto = node.attr["value"].tensor
                values[node.name] = [kernels.tensor(tf.make_ndarray(proto), proto.dtype)]
            elif private.is_stateful(node.op):
                raise _NeedsSession
            else:
                operands = [_lookup(values, name) for name in node.input]
                outputs = len(self.graph.get_operation_by_name(node.name).outputs)
                values[node.name] = kernels.execute(node.op, operands, _attributes(node), outputs)
        results = [_lookup(values, tensor.name).numpy() for tensor in wanted]
        return type(fetches)(results) if wanted is fetches else results[0]


class _NeedsSession(Exception):
    pass


def _lookup(values: dict[str, list[Any]], name: str) -> Any:
    node, _, output = name.partition(":")
    if node not in values:  # a control dependency, or a loop's back edge
        raise _NeedsSession
    return values[node][int(output or 0)]


def _attributes(node: Any) -> tuple[Any, ...]:
    flat: list[Any] = []
    for name, attribute in node.attr.items():
        if name[0] == "_":
            continue
        kind = attribute.WhichOneof("value")
        if kind == "list":
            filled = attribute.list.ListFields()
            kind, value = (filled[0][0].name, list(filled[0][1])) if filled else ("i", [])
        else:
            value = getattr(attribute, kind)
        if kind not in ("s", "i", "f", "b", "type"):
            raise _NeedsSession
        flat += name, value
    return tuple(flat)


@functools.cache
def _config(optimize: bool) -> Any:
    config = tf.compat.v1.ConfigProto()
    rewrites = config.graph_options.rewrite_options
    if optimize:
        rewrites.cpu_layout_conversion, rewrites.min_graph_nodes = rewrites.NCHW_TO_NHWC, -1
        rewrites.remapping = rewrites.OFF
    else:
        rewrites.disable_meta_optimizer = True
    return config
