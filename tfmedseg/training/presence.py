"""A head that says "no lesion here", fitted after a network has learned its outlines.

Normal images teach a network to miss faint lesions whole. So it learns from lesions alone, and
a logistic regression on its encoder's features then decides whether there is one.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import keras
import numpy as np
from keras import layers
from scipy import optimize, special

from tfmedseg.data import Dataset, Example
from tfmedseg.errors import UsageError
from tfmedseg.export.agreement import spread
from tfmedseg.layers import PresenceGate
from tfmedseg.models.encoders.units import PREFIX
from tfmedseg.models.heads import presence_features
from tfmedseg.parallel import ordered_map
from tfmedseg.preprocessing import Preprocessing
from tfmedseg.training.recipes import LEAST_OF_A_KIND
from tfmedseg.training.run_folder import Plan

_MOST_VIEWS = 1024
_MOST_VIEWS_OF_AN_IMAGE = 4
_PENALTY = 0.08
# Steep, so that a doubtful image keeps its whole mask or loses it.
_STEEPNESS = 32


def presence_views(data: Dataset) -> tuple[list[Example], int]:
    """Images from each folder's normal and other ones, and how many views of each to take."""
    kinds = defaultdict(list)
    for example in data.train:
        kinds[_kind(example)].append(example)
    chosen = [e for own in kinds.values() for e in spread(own, _MOST_VIEWS // len(kinds) + 1)]
    return chosen, min(max(round(_MOST_VIEWS / len(chosen)), 1), _MOST_VIEWS_OF_AN_IMAGE)


def shares_of(examples: list[Example]) -> np.ndarray:
    """Weights under which a folder's share of normal images does not give them away."""
    counts = Counter(map(_kind, examples))
    return np.array([1 / max(counts[_kind(e)], LEAST_OF_A_KIND) for e in examples])


def coarsest_features(model: keras.Model) -> list[keras.KerasTensor]:
    """The encoder's last maps at its two smallest sizes."""
    by_side = {
        layer.output.shape[1:3]: layer.output
        for layer in model.layers
        if isinstance(layer, layers.Add | layers.ReLU) and layer.name.startswith(PREFIX)
    }
    if not by_side or has_gate(model) or model.layers[-1].name != "probabilities":
        raise UsageError(
            "least_presence needs one of tfmedseg's networks with an encoder and no "
            f"presence_gate, which this {model.name} is not. Set least_presence=0."
        )
    return [by_side[side] for side in sorted(by_side)[:2]]


def has_gate(model: keras.Model) -> bool:
    return isinstance(model.layers[-1], PresenceGate)


def with_presence_head(
    model: keras.Model, plan: Plan, steps: Preprocessing, data: Dataset
) -> keras.Model:
    """`model` itself becomes a part of the result."""
    recipe, pooled = plan.recipe, presence_features(coarsest_features(model), "float32")
    examples, repeats = presence_views(data)
    sampler = replace(data, examples=examples).train.sampler(
        recipe.batch_size, steps, recipe.augmentation, False, plan.seed, repeats
    )
    probe, batches = keras.Model(model.input, pooled), range(len(sampler))
    seen = [
        (probe.predict_on_batch(images)[:, 0, 0], _has_lesion(masks))
        for images, masks in ordered_map(partial(sampler.batch, 0), batches)
    ]
    features, has_lesion = map(np.concatenate, zip(*seen, strict=True))
    weights, bias = _regression(features, has_lesion, np.tile(shares_of(examples), repeats))

    head = layers.Conv2D(1, 1, activation="sigmoid", dtype="float32", name="presence")
    presence = head(pooled)
    bias -= special.logit(recipe.least_presence)
    head.set_weights([_STEEPNESS * weights.reshape(1, 1, -1, 1), np.array([_STEEPNESS * bias])])
    model.get_layer("probabilities").name = "ungated"
    gated = PresenceGate(dtype="float32", name="probabilities")([model.output, presence])
    return keras.Model(model.input, gated, name=model.name)


def without_presence_head(model: keras.Model) -> keras.Model:
    last = model.get_layer("ungated")
    last.name = "probabilities"
    return keras.Model(model.input, last.output, name=model.name)


def _kind(example: Example) -> tuple[Path, bool]:
    return example.root, bool(example.classes)


def _has_lesion(masks: np.ndarray) -> np.ndarray:
    foreground = masks if masks.shape[-1] == 1 else masks[..., 1:]
    return np.asarray(foreground.any(axis=(1, 2, 3)))


def _regression(
    features: np.ndarray, has_lesion: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, float]:
    """Both kinds of image weigh the same, however rare one is."""
    mean, deviation = features.mean(axis=0), features.std(axis=0) + 1e-3
    standard = np.column_stack([np.ones(len(features)), (features - mean) / deviation])
    signed = standard * np.where(has_lesion, 1, -1)[:, np.newaxis]
    shares = 0.5 * shares / np.bincount(has_lesion, shares)[has_lesion.astype(int)]

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        margins, held = signed @ values, _PENALTY * np.r_[0, values[1:]]
        gradient = 2 * held - shares * special.expit(-margins) @ signed
        return held @ values - shares @ special.log_expit(margins), gradient

    fitted = optimize.minimize(cost, np.zeros(signed.shape[1]), jac=True, method="L-BFGS-B").x
    weights = fitted[1:] / deviation
    return weights, float(fitted[0] - weights @ mean)
