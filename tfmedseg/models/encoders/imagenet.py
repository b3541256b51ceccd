"""Loads timm's ImageNet weights into an encoder's layers."""

import keras
import numpy as np
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.numpy import load_file

from tfmedseg.errors import InputError
from tfmedseg.models.encoders.units import PREFIX, layer_name

_FILE = "model.safetensors"
_NORM_WEIGHTS = ("weight", "bias", "running_mean", "running_var")


def load_imagenet_weights(model: keras.Model, repository: str, image_channels: int) -> None:
    """Channels past `image_channels` (edge maps) start at zero and so change nothing at first."""
    weights = {layer_name(key): value for key, value in load_file(_fetch(repository)).items()}
    encoder = [layer for layer in model.layers if layer.name.startswith(PREFIX) and layer.weights]
    for layer in encoder:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.set_weights([weights[f"{layer.name}_{part}"] for part in _NORM_WEIGHTS])
            continue
        kernel, bias = (weights.get(f"{layer.name}_{part}") for part in ("weight", "bias"))
        assert kernel is not None
        if kernel.ndim == 4:
            depthwise = isinstance(layer, keras.layers.DepthwiseConv2D)
            kernel = kernel.transpose((2, 3, 0, 1) if depthwise else (2, 3, 1, 0))
        if (scale := weights.get(layer.name.replace("mlp_fc2", "gamma"))) is not None:
            kernel, bias = kernel * scale, bias * scale  # ConvNeXt's layer scale, folded in.
        if layer is encoder[0]:
            kernel = refit_channels(kernel, 3, image_channels)
            extra = layer.kernel.shape[2] - image_channels
            kernel = np.pad(kernel, [(0, 0), (0, 0), (0, extra), (0, 0)])
        layer.set_weights([kernel] if bias is None else [kernel, bias])


def _fetch(repository: str) -> str:
    cached = try_to_load_from_cache(repository, _FILE)
    if isinstance(cached, str):
        return cached
    try:
        return hf_hub_download(repository, _FILE)
    except OSError as error:
        raise InputError(
            f"{repository}: the ImageNet weights cannot be downloaded from huggingface.co. "
            "Connect once, start from a preset (--from), or train without them "
            "(--option encoder_weights=null, or encoder_weights=None in Python)."
        ) from error


def refit_channels(kernel: np.ndarray, old: int, new: int) -> np.ndarray:
    """A first kernel for `new` image channels that answers a grey image as before."""
    if old == new:
        return kernel
    shared = np.repeat(kernel[:, :, :old].sum(axis=2, keepdims=True) / new, new, axis=2)
    return np.concatenate([shared, kernel[:, :, old:]], axis=2)
