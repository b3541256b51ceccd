"""A head that says "no lesion here", fitted after a network has learned its outlines.

Normal images teach a network to miss faint lesions whole. So it learns from lesions alone, and
a logistic regression on its encoder's features then decides whether there is one.
"""

import itertools
from collections import defaultdict
from dataclasses import replace

import keras
import numpy as np
from keras import layers
from scipy import optimize, special

from tfmedseg.data import Dataset, Example
from tfmedseg.errors import UsageError
from tfmedseg.export.agreement import spread
from tfmedseg.layers import PresenceGate
from tfmedseg.models.encoders.units import PREFIX
from tfmedseg.preprocessing import Preprocessing
from tfmedseg.training.run_folder import Plan

_MOST_VIEWS = 1024
_MOST_VIEWS_OF_AN_IMAGE = 4
_PENALTY = 0.08
# Steep, so that a doubtful image keeps its whole mask or loses it.
_STEEPNESS = 8


def presence_views(data: Dataset) -> list[Example]:
    """Evenly from each folder's normal and other images, or the scanner would give them away."""
    kinds = defaultdict(list)
    for example in data.train:
        kinds[example.root, bool(example.classes)].append(example)
    share = min(_MOST_VIEWS // len(kinds) + 1, max(map(len, kinds.values())) * 2)
    return [e for own in kinds.values() for e in spread(own * _MOST_VIEWS_OF_AN_IMAGE, share)]


def coarsest_features(model: keras.Model) -> list[keras.KerasTensor]:
    """The encoder's last maps at its two smallest sizes."""
    by_side = {
        layer.output.shape[1:3]: layer.output
        for layer in model.layers
        if isinstance(layer, layers.Add | layers.ReLU) and layer.name.startswith(PREFIX)
    }
    if not by_side or any(layer.name == "presence" for layer in model.layers):
        raise UsageError(
            f"least_presence needs a network with an encoder and no presence_gate, which this "
            f"{model.name} is not. Set least_presence=0."
        )
    return [by_side[side] for side in sorted(by_side)[:2]]


def with_presence_head(
    model: keras.Model, plan: Plan, steps: Preprocessing, data: Dataset
) -> keras.Model:
    """`model` itself becomes a part of the result."""
    pools = {"mean": layers.GlobalAveragePooling2D, "peak": layers.GlobalMaxPooling2D}
    pooled = layers.Concatenate(name="presence_features")(
        [
            pool(keepdims=True, name=f"presence_{name}{index}")(features)
            for index, features in enumerate(coarsest_features(model))
            for name, pool in pools.items()
        ]
    )
    recipe, probe = plan.recipe, keras.Model(model.input, pooled)
    views = replace(data, examples=presence_views(data)).train
    sampler = views.sampler(recipe.batch_size, steps, recipe.augmentation, seed=plan.seed)
    batches = map(sampler.batch, itertools.repeat(0), range(len(sampler)))
    seen = [(probe.predict_on_batch(x)[:, 0, 0], _has_lesion(y)) for x, y in batches]
    weights, bias = _regression(*map(np.concatenate, zip(*seen, strict=True)))

    head = layers.Conv2D(1, 1, activation="sigmoid", name="presence")
    presence = head(pooled)
    bias -= special.logit(recipe.least_presence)
    head.set_weights([_STEEPNESS * weights.reshape(1, 1, -1, 1), np.array([_STEEPNESS * bias])])
    model.get_layer("probabilities").name = "ungated"
    gated = PresenceGate(name="probabilities")([model.output, presence])
    return keras.Model(model.input, gated, name=model.name)


def without_presence_head(model: keras.Model) -> keras.Model:
    last = model.get_layer("ungated")
    last.name = "probabilities"
    return keras.Model(model.input, last.output, name=model.name)


def _has_lesion(masks: np.ndarray) -> np.ndarray:
    foreground = masks if masks.shape[-1] == 1 else masks[..., 1:]
    return np.asarray(foreground.any(axis=(1, 2, 3)))


def _regression(features: np.ndarray, has_lesion: np.ndarray) -> tuple[np.ndarray, float]:
    """Both kinds of image weigh the same, however rare one is."""
    mean, deviation = features.mean(axis=0), features.std(axis=0) + 1e-3
    standard = np.column_stack([np.ones(len(features)), (features - mean) / deviation])
    signed = standard * np.where(has_lesion, 1, -1)[:, np.newaxis]
    shares = 0.5 / np.bincount(has_lesion)[has_lesion.astype(int)]

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        margins, held = signed @ values, _PENALTY * np.r_[0, values[1:]]
        gradient = 2 * held - shares * special.expit(-margins) @ signed
        return held @ values - shares @ special.log_expit(margins), gradient

    fitted = optimize.minimize(cost, np.zeros(signed.shape[1]), jac=True, method="L-BFGS-B").x
    weights = fitted[1:] / deviation
    return weights, float(fitted[0] - weights @ mean)
