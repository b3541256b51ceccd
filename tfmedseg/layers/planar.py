"""3D convolution and pooling, computed by 2D kernels over the slices of a volume.

TensorFlow's own 3D convolution is slow to train on a CPU, above all with oneDNN; LiteRT runs it
outside XNNPACK; and 3D pooling is no builtin TFLite op at all.
"""

import math
from collections.abc import Callable
from typing import Any

import keras
from keras import KerasTensor, ops

Step = Callable[[KerasTensor], KerasTensor]


def over_slices(x: KerasTensor, step: Step) -> KerasTensor:
    """Applies a 2D `step` to each slice of (batch, depth, height, width, channels)."""
    _, depth, *plane = ops.shape(x)
    x = step(ops.reshape(x, (-1, *plane)))
    return ops.reshape(x, (-1, depth, *ops.shape(x)[1:]))


def along_depth(x: KerasTensor, step: Step) -> KerasTensor:
    """Applies a 2D `step` to an image whose rows are the volume's flattened slices."""
    _, depth, height, width, channels = ops.shape(x)
    x = step(ops.reshape(x, (-1, depth, height * width, channels)))
    return ops.reshape(x, (-1, ops.shape(x)[1], height, width, channels))


@keras.saving.register_keras_serializable("tfmedseg")
class PlanarConv3D(keras.layers.Conv3D):
    """`Conv3D`, with its arguments, weights and results.

    On TensorFlow it is one 2D convolution over each slice stacked with its neighbours.
    """

    def call(self, inputs: KerasTensor) -> KerasTensor:
        is_plain = self.groups == 1 and self.data_format == "channels_last"
        skips_slices = 1 < self.kernel_size[0] < self.strides[0]
        if keras.backend.backend() != "tensorflow" or skips_slices or not is_plain:
            return super().call(inputs)
        # The taps along the depth join the input channels, in the order of `_with_neighbours`.
        kernel = ops.transpose(self.kernel, (1, 2, 0, 3, 4))
        kernel = ops.reshape(kernel, (*self.kernel_size[1:], -1, self.filters))

        def convolve(x: KerasTensor) -> KerasTensor:
            x = ops.conv(x, kernel, self.strides[1:], self.padding, None, self.dilation_rate[1:])
            return x + self.bias if self.use_bias else x

        return self.activation(over_slices(self._with_neighbours(inputs), convolve))

    def _with_neighbours(self, x: KerasTensor) -> KerasTensor:
        taps, stride, rate = self.kernel_size[0], self.strides[0], self.dilation_rate[0]
        if taps == 1:
            return x if stride == 1 else x[:, ::stride]
        reach = (taps - 1) * rate
        _, depth, height, width, channels = ops.shape(x)
        # Few axes and `ops.slice` make these copies and their gradients several times faster.
        rows = ops.reshape(x, (-1, depth, height * width * channels))
        if self.padding == "same":
            missing = reach - (depth - 1) % stride
            rows = ops.pad(rows, [(0, 0), (missing // 2, missing - missing // 2), (0, 0)])
            depth += missing
        shifted = []
        for start in range(0, reach + 1, rate):
            part = ops.slice(rows, (0, start, 0), (-1, depth - reach, -1))
            part = part if stride == 1 else part[:, ::stride]
            shifted.append(ops.reshape(part, (-1, ops.shape(part)[1], height, width, channels)))
        return ops.concatenate(shifted, axis=-1)


@keras.saving.register_keras_serializable("tfmedseg")
class PlanarPooling3D(keras.layers.Layer):
    """Halves a volume, rounding up, as `MaxPooling3D(padding="same")` does.

    Args:
        average: The mean of each window in place of its maximum.
    """

    def __init__(self, average: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.average = average

    def call(self, x: KerasTensor) -> KerasTensor:
        pool = ops.average_pool if self.average else ops.max_pool
        x = over_slices(x, lambda slices: pool(slices, 2, 2, "same"))
        return along_depth(x, lambda rows: pool(rows, (2, 1), (2, 1), "same"))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        batch, *sides, channels = input_shape
        return (batch, *(side and math.ceil(side / 2) for side in sides), channels)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "average": self.average}
