"""What sets each architecture apart, and the copies that `rebuild` makes."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfmedseg
from tests.layers.test_volumes import noise
from tests.models.test_contract import overfit, slim
from tfmedseg.errors import UsageError
from tfmedseg.models import build_model
from tfmedseg.models.rebuild import copy_matching_weights, for_inference

PLAIN = {"mem": False, "dcra": False, "ipd": False, "channel_attention": None}


def trainable(layers):
    return sum(np.prod(weight.shape) for layer in layers for weight in layer.trainable_weights)


@pytest.mark.parametrize(
    ("name", "path", "count", "kernels", "parameters"),
    [
        ("ece-net", "detail", 9, (1, 5), 41_133),
        ("ece-net", "coarse", 10, (5, 23), 101_268),
        ("ece-net", "", 21, (1, 23), 152_401),
        ("ins-net", "detail", 11, (1, 7), 94_745),
        ("ins-net", "coarse", 12, (3, 25), 131_242),
        ("ins-net", "", 24, (1, 25), 225_987),
    ],
)
def test_two_path_networks_have_the_papers_sizes(name, path, count, kernels, parameters):
    layers = [x for x in build_model(name, (64, 64, 3), 3).layers if x.name.startswith(path)]
    sizes = [layer.kernel_size[0] for layer in layers if hasattr(layer, "kernel_size")]
    assert (len(sizes), (min(sizes), max(sizes))) == (count, kernels)
    assert trainable(layers) == pytest.approx(parameters, rel=0.05)


def test_ece_net_widens_and_downsamples():
    model = build_model("ece-net", (37, 50, 3), 3, width=2, detail_width=0.5, downsample=2)
    shapes = [model.get_layer(name).output.shape for name in ("coarse_down0_0", "detail0_0")]
    assert shapes == [(None, 19, 25, 32), (None, 19, 25, 8)]
    assert model(noise(1, 37, 50, 3)).shape == (1, 37, 50, 3)


def test_mcrip_unet_without_its_parts_is_the_unet():
    x = noise(1, 8, 8, 8, 2)
    plain, bare = slim("unet", x.shape[1:]), slim("mcrip-unet", x.shape[1:], **PLAIN)
    bare.set_weights(plain.get_weights())
    np.testing.assert_array_equal(bare(x), plain(x))
    for switch in ({"mem": True}, {"dcra": True}, {"ipd": True}, {"channel_attention": "se"}):
        model = slim("mcrip-unet", x.shape[1:], **PLAIN | switch)
        assert model.count_params() > plain.count_params()


@pytest.mark.parametrize("modalities", [1, 3])
def test_mcrip_unet_is_about_twice_the_unet(modalities):
    full, plain = (
        slim(name, (8, 8, 8, modalities), filters=16).count_params()
        for name in ("mcrip-unet", "unet")
    )
    assert full / plain == pytest.approx(2, abs=0.25)


def test_ump_unets_shape_branch_learns_from_the_masks():
    keras.utils.set_random_seed(0)
    masks = np.pad(np.ones((1, 8, 8, 8, 1), np.float32), [(0, 0), *[(4, 4)] * 3, (0, 0)])
    model = slim("ump-unet", masks.shape[1:], shape_head=True)
    loss = {"probabilities": tfmedseg.losses.HybridLoss(), "edges": tfmedseg.losses.EdgeLoss()}
    model.compile("sgd", loss)
    truth = dict.fromkeys(loss, tf.constant(masks))
    overfit(model, masks, lambda outputs: model.compute_loss(y=truth, y_pred=outputs))
    outside, border, inside = model(masks)["edges"].numpy()[0, [0, 4, 8], 8, 8, 0]
    assert max(outside, inside) < 0.5 < border


def test_3d_normalisation_folds_into_the_kernels():
    x = noise(2, 9, 8, 7, 1)
    model = slim("unet", (None, None, None, 1), downsample=2)
    model.set_weights([weight + 0.1 * noise(*weight.shape) for weight in model.get_weights()])
    folded = for_inference(model, x.shape[1:])
    assert folded.get_layer("down0_a").use_bias
    np.testing.assert_allclose(folded(x), model(x), atol=1e-5)


@pytest.mark.parametrize(("name", "size"), [("unet", (8, 8, 8)), ("ece-net", (16, 16))])
def test_weights_carry_over_to_more_channels(name, size):
    grey, source, target = noise(1, *size, 1), slim(name, (*size, 1)), slim(name, (*size, 3))
    copy_matching_weights(source, target, with_head=True)
    np.testing.assert_allclose(target(np.repeat(grey, 3, axis=-1)), source(grey), atol=1e-5)


def test_modality_encoders_do_not_carry_over():
    source, target = (slim("mcrip-unet", (8, 8, 8, count)) for count in (1, 2))
    with pytest.raises(UsageError, match="from the start"):
        copy_matching_weights(source, target, with_head=True)


@pytest.mark.parametrize(
    ("name", "rank", "options", "message"),
    [
        ("unet", 3, {"encoder": "resnet18"}, "2D encoder"),
        ("unet", 2, {"levels": 0}, "levels"),
        ("unet-small", 2, {"levels": 5}, "levels"),
        ("unet-small", 2, {"downsample": 2}, "downsample"),
        ("ece-net", 2, {"downsample": 3}, "downsample"),
        ("ece-net", 2, {"width": 0}, "width"),
        ("mcrip-unet", 3, {"channel_attention": "cbam"}, "channel_attention"),
        ("ump-unet", 3, {"shape_head": True, "shape_branch": False}, "shape_head"),
    ],
)
def test_wrong_options(name, rank, options, message):
    with pytest.raises(UsageError, match=message):
        slim(name, (*[32] * rank, 1), **options)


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
