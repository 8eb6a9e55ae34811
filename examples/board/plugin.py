"""The same library on the host, from Python. In a folder that holds its build:

cc -shared -fPIC -o tiny.so examples/board/tiny.c
opzip run outputs --operator CONV_2D --dtype int8 --rounding tflm --runtime examples/board/plugin.py:Tiny
"""

import ctypes

import numpy as np

from opzip.kernels import Kernels, Layer


class Tiny(Kernels):
    def __init__(self) -> None:
        self.library = ctypes.CDLL("./tiny.so")

    def run(self, layer: Layer) -> None:
        if (layer.name, layer.dtype) != ("CONV_2D", "int8"):
            raise NotImplementedError(f"{layer.name} in {layer.dtype or 'mixed types'}")
        (x, w, bias, _), (y,), p = layer.inputs, layer.outputs, layer.params
        window = p.stride_height, p.stride_width, p.dilation_height, p.dilation_width, p.pad_top, p.pad_left
        levels = p.input_offset, p.output_offset, p.activation_min, p.activation_max
        arguments = x.shape, x.data, w.shape, w.data, bias.data, y.shape, y.data, window, levels, p.multiplier, p.shift
        arrays = [np.array(item, np.int32) if isinstance(item, tuple) else item for item in arguments]
        self.library.tiny_conv(*(None if array is None else array.ctypes for array in arrays))
