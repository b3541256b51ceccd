"""What every segmentation architecture must do, in each of its ranks."""

import functools
import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfmedseg
from tests import files
from tfmedseg.models import ARCHITECTURES, build_model
from tfmedseg.models.rebuild import rebuilt

CASES = [
    (name, rank)
    for name, entry in ARCHITECTURES.items()
    for rank in entry.ranks
    if entry.task == "segmentation"
]
# Slim enough for a test; an architecture takes those that it has.
SLIM = {
    "encoder_weights": None,
    "filters": 4,
    "levels": 1,
    "width": 0.25,
    "aspp_filters": 16,
    "decoder_filters": (16,),
    "transformer_blocks": 1,
}
SLIM_EXCEPTIONS = {
    "bas-segnet": {"encoder": "resnet18", "encoder_stride": 16, "pyramid_filters": (16, 16)},
    "pspnet": {"encoder": "resnet18", "filters": 16},
    "deeplabv3+": {"encoder": "resnet18", "filters": 16, "levels": 2},
    "segnet": {"filters": 16},
}
RELOAD = """
import sys, numpy as np, tfmedseg
for path in sys.argv[1:]:
    np.save(f"{path}.out.npy", tfmedseg.load_model(path)(np.load(f"{path}.in.npy")))
"""


def slim(name, shape, classes=1, **options):
    parameters = inspect.signature(ARCHITECTURES[name].load()).parameters
    own = {key: value for key, value in SLIM.items() if key in parameters}
    return build_model(name, shape, classes, **own | SLIM_EXCEPTIONS.get(name, {}) | options)


def boxes(rank):
    masks = np.stack([files.box(1, (32, 32), at) for at in ((4, 4), (16, 12))])[..., None]
    masks = masks if rank == 2 else np.stack([masks[:, ::2, ::2]] * 4, axis=1)
    return np.float32(masks + np.random.default_rng(0).normal(0, 0.2, masks.shape)), masks


def overfit(model, images, loss):
    """Steps by the gradient's sign; tracing `fit` with Adam would take several times as long."""

    @tf.function(autograph=False)
    def step(rate):
        with tf.GradientTape() as tape:
            value = loss(model(images, training=True))
        weights = [weight.value for weight in model.trainable_weights]
        for weight, gradient in zip(weights, tape.gradient(value, weights), strict=True):
            assert gradient is not None, weight.name
            weight.assign_sub(rate * tf.sign(gradient))

    for rate in np.geomspace(3e-2, 1e-4, 50, dtype=np.float32):
        step(tf.constant(rate))


@functools.cache
def fitted(name, rank):
    keras.utils.set_random_seed(0)
    images, masks = boxes(rank)
    model, loss = slim(name, images.shape[1:]), tfmedseg.losses.BoundaryAwareLoss()
    overfit(model, images, functools.partial(loss, masks))
    model.compile("sgd", loss, metrics=[tfmedseg.metrics.Dice()])  # So that these reload too.
    return model


@pytest.mark.parametrize(("name", "rank"), CASES)
def test_overfits(name, rank):
    images, masks = boxes(rank)
    found = fitted(name, rank)(images).numpy() > 0.5
    assert 2 * (found * masks).sum() / (found.sum() + masks.sum()) > 0.9


def test_all_reload_in_a_new_process(tmp_path):
    paths = {case: tmp_path / f"{index}.keras" for index, case in enumerate(CASES)}
    for (name, rank), path in paths.items():
        fitted(name, rank).save(path)
        np.save(f"{path}.in.npy", boxes(rank)[0])
    files.run_python(RELOAD, *paths.values())
    for (name, rank), path in paths.items():
        expected = fitted(name, rank)(boxes(rank)[0])
        np.testing.assert_allclose(np.load(f"{path}.out.npy"), expected, atol=1e-4, err_msg=name)


@pytest.mark.parametrize(("name", "rank"), CASES)
def test_any_size_channels_and_precision(name, rank):
    size = (37, 51) if rank == 2 else (9, 14, 5)
    model = slim(name, (*[None] * rank, 4), classes=3)
    image = np.random.default_rng(0).normal(size=(1, *size, 4)).astype(np.float32)
    for network in (model, rebuilt(model, "mixed_bfloat16")):
        output = network(image).numpy()
        assert (output.shape, output.dtype) == ((1, *size, 3), np.float32)
        np.testing.assert_allclose(output.sum(axis=-1), 1, atol=1e-4)
