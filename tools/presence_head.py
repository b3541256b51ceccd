"""Gives a trained BAS-SegNet a head that says "no lesion here", and leaves its outlines alone.

A gate that is trained with the masks teaches the network to miss faint lesions, so this one is a
logistic regression, fitted afterwards.
"""

import keras
import numpy as np
from scipy import optimize, special

from tfmedseg.models import build_model

PASSES, PENALTY = 2, 170.0
# Steep, so that a doubtful image keeps its whole mask or loses it.
STEEPNESS = 4


def with_presence_head(model, info, data, least):
    """Masks are emptied where the regression's probability of a lesion is below `least`."""
    options = {**info.training["options"], "presence_gate": True, "encoder_weights": None}
    gated = build_model(info.architecture, model.input_shape[1:], 1, **options)
    for layer in model.layers:
        if layer.weights:
            gated.get_layer(layer.name).set_weights(layer.get_weights())

    pooled = keras.Model(gated.input, gated.get_layer("presence_features").output)
    sampler = data.train.sampler(8, info.preprocessing, data.augmentation())
    batches = (sampler.batch(n, step) for n in range(PASSES) for step in range(len(sampler)))
    seen = [(pooled.predict_on_batch(x)[:, 0, 0], y.any(axis=(1, 2, 3))) for x, y in batches]
    weights, bias = regression(*map(np.concatenate, zip(*seen, strict=True)))
    kernel, bias = STEEPNESS * weights, STEEPNESS * (bias - special.logit(least))
    gated.get_layer("presence").set_weights([kernel.reshape(1, 1, -1, 1), np.array([bias])])
    return gated


def regression(features, has_lesion):
    mean, deviation = features.mean(axis=0), features.std(axis=0) + 1e-3
    standard, sign = (features - mean) / deviation, np.where(has_lesion, 1, -1)

    def cost(values):
        margins = sign * (standard @ values[1:] + values[0])
        return PENALTY * values[1:] @ values[1:] - special.log_expit(margins).sum()

    fitted = optimize.minimize(cost, np.zeros(len(mean) + 1), method="L-BFGS-B").x
    weights = fitted[1:] / deviation
    return weights, fitted[0] - weights @ mean
