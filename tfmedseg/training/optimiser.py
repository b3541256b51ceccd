"""The optimiser of the one training path."""

from collections.abc import Sequence
from typing import Any

import keras

from tfmedseg.training.recipes import Recipe


class RecipeAdamW(keras.optimizers.AdamW):
    """AdamW that moves the `pretrained` weights at the recipe's `encoder_rate`."""

    def __init__(self, recipe: Recipe, pretrained: Sequence[keras.Variable]) -> None:
        super().__init__(
            recipe.learning_rate, weight_decay=recipe.weight_decay, beta_2=recipe.beta_2
        )
        self._encoder_rate = recipe.encoder_rate
        slowed = list(pretrained) if recipe.encoder_rate < 1 else []
        self._slowed_ids = frozenset(map(id, slowed))
        # At the full rate's decay they would fade faster than they can learn.
        self.exclude_from_weight_decay(slowed)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self._shares = [self._encoder_rate if id(v) in self._slowed_ids else 1 for v in variables]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if keras.backend.backend() == "jax":
            # XLA on a GPU has given gradients that are not finite for a sound loss.
            gradient = keras.ops.where(keras.ops.isfinite(gradient), gradient, 0)
        share = self._shares[self._get_variable_index(variable)]
        super().update_step(gradient, variable, learning_rate * share)
