"""Lets a network say "no lesion here" for a whole image."""

import keras
from keras import KerasTensor, ops


@keras.saving.register_keras_serializable("tfmedseg")
class PresenceGate(keras.layers.Layer):
    """Multiplies each foreground class by the probability that the image holds it at all.

    Takes `[probabilities, presence]`. With several classes the background takes up the rest.
    """

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        probabilities, presence = inputs
        if probabilities.shape[-1] == 1:
            return probabilities * presence
        foreground = probabilities[..., 1:] * presence
        background = ops.relu(1 - ops.sum(foreground, axis=-1, keepdims=True))
        return ops.concatenate([background, foreground], axis=-1)

    def compute_output_shape(self, input_shape: list[tuple]) -> tuple:
        return input_shape[0]
