"""Upsampling that fits any input size."""

import keras
from keras import KerasTensor, ops


@keras.saving.register_keras_serializable("tfmedseg")
class ResizeLike(keras.layers.Layer):
    """Resizes the first input bilinearly to the second one's height and width."""

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        x, reference = inputs
        size = tuple(ops.shape(reference)[1:3])
        return ops.cast(ops.image.resize(x, size), self.compute_dtype)

    def compute_output_shape(self, input_shape: list[tuple]) -> tuple:
        x, reference = input_shape
        return (x[0], *reference[1:3], x[-1])
