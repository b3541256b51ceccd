"""Copies of a network with another precision, input size or set of classes."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from tfmedseg.errors import UsageError
from tfmedseg.layers import PlanarConv3D
from tfmedseg.layers.banded import MOST_FAST_TAPS, BandedDepthwiseConv2D
from tfmedseg.models.encoders.imagenet import refit_channels

LayerEdit = Callable[[dict[str, Any]], None]


def rebuilt(
    model: keras.Model,
    policy: str = "float32",
    input_shape: tuple[int | None, ...] | None = None,
    by_whole_factor: bool = False,
) -> keras.Model:
    """An uncompiled, wholly trainable copy. Layers that make the output stay in float32.

    Args:
        by_whole_factor: Turns that on in every `ResizeLike`.
    """
    in_head = _head_layers(model)

    def edit(config: dict[str, Any]) -> None:
        if "batch_shape" in config:
            config["batch_shape"] = (None, *input_shape) if input_shape else config["batch_shape"]
        else:
            config["dtype"] = "float32" if config["name"] in in_head else policy
            config.pop("trainable", None)
        if "by_whole_factor" in config:
            config["by_whole_factor"] |= by_whole_factor

    copy = _edited(model, edit)
    for layer in model.layers:
        if layer.weights:
            copy.get_layer(layer.name).set_weights(layer.get_weights())
    return copy


def for_inference(model: keras.Model, input_shape: tuple[int, ...]) -> keras.Model:
    """The probabilities alone, at one size, without the dilated taps that meet only padding."""
    sized = rebuilt(model, input_shape=input_shape)
    dead = {layer.name for layer in sized.layers if _sees_only_centre(layer)}

    def edit(config: dict[str, Any]) -> None:
        if config["name"] in dead:
            config.update(kernel_size=1, dilation_rate=1)

    folded = _edited(sized, edit) if dead else sized
    for layer in sized.layers if dead else ():
        weights = layer.get_weights()
        if layer.name in dead:
            row, column = (side // 2 for side in layer.kernel_size)
            weights[0] = weights[0][row, column][np.newaxis, np.newaxis]
        if weights:
            folded.get_layer(layer.name).set_weights(weights)
    return probabilities_only(_with_folded_norms(folded))


def probabilities_only(model: keras.Model) -> keras.Model:
    if len(model.outputs) == 1:
        return model
    return keras.Model(model.input, model.output["probabilities"], name=model.name)


def copy_matching_weights(source: keras.Model, target: keras.Model, with_head: bool) -> None:
    """For the same architecture, perhaps with other channels, or (without the head) classes."""
    channels = source.inputs[0].shape[-1], target.inputs[0].shape[-1]
    for layer in target.layers:
        if layer.weights and (with_head or not layer.name.startswith(("logits", "presence"))):
            try:
                weights = source.get_layer(layer.name).get_weights()
                if weights[0].shape != layer.weights[0].shape:
                    weights[0] = _refitted(weights[0], *channels)
                layer.set_weights(weights)
            except ValueError as error:
                raise UsageError(
                    f"The weights of {source.name} for {channels[0]} channel(s) do not fit this "
                    f"network for {channels[1]}, at {layer.name}. Train it from the start."
                ) from error


def _refitted(kernel: np.ndarray, old: int, new: int) -> np.ndarray:
    """`refit_channels` for a kernel of any rank."""
    flat = refit_channels(kernel.reshape(1, -1, *kernel.shape[-2:]), old, new)
    return flat.reshape(*kernel.shape[:-2], *flat.shape[-2:])


def _with_folded_norms(model: keras.Model) -> keras.Model:
    """Moves each `conv_norm`'s normalisation into its 3D kernel, as TFLite does only in 2D."""
    norms = {
        layer.name: norm
        for layer, norm in itertools.product(model.layers, repeat=2)
        if isinstance(layer, PlanarConv3D) and norm.name == f"{layer.name}_norm"
        if isinstance(norm, keras.layers.BatchNormalization) and norm.input is layer.output
    }
    if not norms:
        return model
    emptied = {norm.name for norm in norms.values()}

    def edit(config: dict[str, Any]) -> None:
        if config["name"] in norms:
            config.update(use_bias=True)
        elif config["name"] in emptied:
            config.update(epsilon=0.0)  # With its initial weights it now changes nothing.

    folded = _edited(model, edit)
    for layer in model.layers:
        weights = layer.get_weights()
        if norm := norms.get(layer.name):
            gamma, beta, mean, variance = norm.get_weights()
            scale = gamma / np.sqrt(variance + norm.epsilon)
            bias = weights[1] if layer.use_bias else 0
            weights = [weights[0] * scale, (bias - mean) * scale + beta]
        if weights and layer.name not in emptied:
            folded.get_layer(layer.name).set_weights(weights)
    return folded


def with_banded_kernels(model: keras.Model) -> keras.Model:
    """Faster on LiteRT, and slower on TensorFlow."""

    def is_slow(layer: keras.Layer) -> bool:
        return (
            type(layer) is keras.layers.DepthwiseConv2D
            and math.prod(layer.kernel_size) > MOST_FAST_TAPS
            and (layer.padding, layer.strides, layer.dilation_rate) == ("same", (1, 1), (1, 1))
        )

    def banded(layer: keras.Layer) -> keras.Layer:
        return BandedDepthwiseConv2D.from_config(layer.get_config()) if is_slow(layer) else layer

    slow = list(filter(is_slow, model.layers))
    copy = keras.models.clone_model(model, clone_function=banded) if slow else model
    for layer in slow:
        copy.get_layer(layer.name).set_weights(layer.get_weights())
    return copy


def _edited(model: keras.Model, edit: LayerEdit) -> keras.Model:
    config = keras.saving.serialize_keras_object(model)
    config.pop("compile_config", None)

    def visit(network: dict[str, Any]) -> None:
        network.pop("build_config", None)
        for layer in network["config"]["layers"]:
            if "layers" in layer["config"]:
                visit(layer)
            elif "dtype" in layer["config"]:
                edit(layer["config"])

    visit(config)
    return keras.saving.deserialize_keras_object(config)


def _head_layers(model: keras.Model) -> set[str]:
    logits = [layer.name for layer in model.layers if layer.name.startswith("logits")]
    names = ("presence", "ungated", "probabilities", "embedding", "edges")
    return {model.layers[-1].name, *logits, *names}


def _sees_only_centre(layer: keras.Layer) -> bool:
    if not isinstance(layer, keras.layers.Conv2D) or layer.padding != "same":
        return False
    axes = zip(layer.dilation_rate, layer.input.shape[1:3], layer.kernel_size, strict=True)
    return all(rate >= extent and kernel % 2 and rate > 1 for rate, extent, kernel in axes)


def silence_unseen_taps(model: keras.Model) -> None:
    """Zeroes the taps that meet only padding at this input size.

    They keep their random first values, which a larger window would then use.
    """
    for layer in model.layers:
        if isinstance(layer, keras.layers.Conv2D) and layer.padding == "same":
            axes = zip(layer.kernel_size, layer.dilation_rate, layer.input.shape[1:3], strict=True)
            rows, columns = (np.abs(np.arange(k) - (k - 1) // 2) * rate < n for k, rate, n in axes)
            if not (rows.all() and columns.all()):
                layer.kernel.assign(layer.kernel.numpy() * np.outer(rows, columns)[..., None, None])
