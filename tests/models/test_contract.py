"""What every registered architecture must do."""

import inspect

import keras
import numpy as np
import pytest

import tfmedseg
from tests import files
from tfmedseg.models import ARCHITECTURES, build_model
from tfmedseg.models.rebuild import for_inference, rebuilt

# Slim enough for a test; an architecture takes those that it has.
SLIM = {"encoder_weights": None, "filters": 4, "aspp_filters": 16, "decoder_filters": (16,)}
RELOAD = """
import sys, numpy as np, tfmedseg
np.save(sys.argv[3], tfmedseg.load_model(sys.argv[1]).predict_on_batch(np.load(sys.argv[2])))
"""


def slim(name, shape, classes=1, **options):
    parameters = inspect.signature(ARCHITECTURES[name].load()).parameters
    own = {key: value for key, value in SLIM.items() if key in parameters}
    if name == "bas-segnet":
        own |= {"encoder": "resnet18", "pyramid_filters": (16, 16)}
    return build_model(name, shape, classes, **{**own, **options})


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_overfits_and_reloads_in_a_new_process(name, tmp_path):
    keras.utils.set_random_seed(0)
    masks = np.stack([files.box(1, (32, 32), at) for at in ((4, 4), (16, 12))])[..., None]
    images = (masks + np.random.default_rng(0).normal(0, 0.2, masks.shape)).astype(np.float32)
    model = slim(name, (32, 32, 1))
    loss = tfmedseg.losses.BoundaryAwareLoss()
    model.compile(keras.optimizers.Adam(1e-2), loss, metrics=[tfmedseg.metrics.Dice()])
    for _ in range(60):
        model.train_on_batch(images, masks)
    assert model.evaluate(images, masks, return_dict=True, verbose=0)["dice"] > 0.9

    paths = [tmp_path / file for file in ("model.keras", "in.npy", "out.npy")]
    model.save(paths[0])
    np.save(paths[1], images)
    files.run_python(RELOAD, *paths)
    np.testing.assert_allclose(np.load(paths[2]), model.predict_on_batch(images), atol=1e-4)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_any_size_channels_and_precision(name):
    model = slim(name, (None, None, 4), classes=3)
    image = np.random.default_rng(0).normal(size=(1, 37, 51, 4)).astype(np.float32)
    for network in (model, rebuilt(model, "mixed_bfloat16")):
        output = network(image).numpy()
        assert (output.shape, output.dtype) == ((1, 37, 51, 3), np.float32)
        np.testing.assert_allclose(output.sum(axis=-1), 1, atol=1e-4)


def test_bas_segnet_has_the_papers_parameter_count():
    bare = {"sobel_input": False, "edge_attention": False, "feature_pyramid": False}
    model = tfmedseg.models.BASSegNet((256, 256, 3), 1, encoder_weights=None, **bare)
    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == 42_969_041


def test_dead_taps_fold_exactly_and_extra_heads_drop():
    model = slim("bas-segnet", (64, 64, 1), representation_head=True, embedding_size=8)
    image = np.random.default_rng(0).normal(size=(1, 64, 64, 1)).astype(np.float32)
    outputs, folded = model(image), for_inference(model, (64, 64, 1))
    np.testing.assert_allclose(np.linalg.norm(outputs["embedding"], axis=-1), 1, atol=1e-3)
    assert folded.get_layer("aspp_rate12").kernel_size == (1, 1)
    np.testing.assert_allclose(folded(image), outputs["probabilities"], atol=1e-5)


def test_mc_cbam_switches_reduce_it_to_the_unet():
    def size(name, **options):
        return slim(name, (32, 32, 1), **options).count_params()

    plain = size("unet")
    assert size("mc-cbam-unet", residual=False, attention=False) == plain
    assert plain < size("mc-cbam-unet", attention=False) < size("mc-cbam-unet")
    assert slim("mc-cbam-unet", (40, 56, 1), encoder="mobilenetv4").output_shape[1:3] == (40, 56)


def test_loading_runs_no_code(tmp_path):
    keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: x)]).save(
        tmp_path / "a.keras"
    )
    with pytest.raises(tfmedseg.TfmedsegError, match="safely"):
        tfmedseg.load_model(tmp_path / "a.keras")
