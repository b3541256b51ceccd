"""A widely dilated convolution as a sum of shifted 1x1 ones."""

import itertools

import keras
from keras import KerasTensor, ops


@keras.saving.register_keras_serializable("tfmedseg")
class AtrousConv2D(keras.layers.Conv2D):
    """`Conv2D` with an odd kernel, stride 1 and "same" padding.

    TensorFlow cuts the map into rate² padded pieces, which at rate 36 is 20 times the work of an
    8 x 8 map, and mostly on zeros.
    """

    def convolution_op(self, inputs: KerasTensor, kernel: KerasTensor) -> KerasTensor:
        axes = zip(self.kernel_size, self.dilation_rate, inputs.shape[1:3], strict=True)
        total = 0.0
        for (row, down), (column, right) in itertools.product(*itertools.starmap(_taps, axes)):
            tap = ops.conv(inputs, kernel[row : row + 1, column : column + 1])
            margins = [(max(-shift, 0), max(shift, 0)) for shift in (down, right)]
            rows, columns = (slice(after, -before or None) for before, after in margins)
            total = ops.pad(tap, [(0, 0), *margins, (0, 0)])[:, rows, columns] + total
        return total


def _taps(count: int, rate: int, extent: int | None) -> list[tuple[int, int]]:
    """Each tap's index and shift, without those that meet only padding."""
    shifts = ((index - count // 2) * rate for index in range(count))
    return [(index, own) for index, own in enumerate(shifts) if not extent or abs(own) < extent]
