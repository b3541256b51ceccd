"""A large depthwise convolution as a sum of small ones, for LiteRT."""

import keras
from keras import KerasTensor, ops

# XNNPACK's depthwise kernels end here. Past it, a convolution takes ten times as long.
MOST_FAST_TAPS = 25


class BandedDepthwiseConv2D(keras.layers.DepthwiseConv2D):
    """`DepthwiseConv2D` at stride 1 with "same" padding, a few rows of its kernel at a time."""

    def call(self, inputs: KerasTensor) -> KerasTensor:
        rows, columns = self.kernel_size
        margins = [((side - 1) // 2, side // 2) for side in self.kernel_size]
        padded = ops.pad(inputs, [(0, 0), *margins, (0, 0)])
        band, total = max(MOST_FAST_TAPS // columns, 1), self.bias if self.use_bias else 0.0
        for top in range(0, rows, band):
            kernel = self.kernel[top : top + band]
            reach = padded[:, top : top + inputs.shape[1] + kernel.shape[0] - 1]
            total = ops.depthwise_conv(reach, kernel) + total
        return self.activation(total)
