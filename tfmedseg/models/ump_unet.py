"""UMP-UNet: a residual encoder, a transformer at the bottom, and a branch that learns shapes."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from tfmedseg.errors import UsageError
from tfmedseg.layers import SpatialSelfAttention
from tfmedseg.layers.blocks import conv, conv_norm, pool, residual_block
from tfmedseg.models.heads import edge_head, probability_head
from tfmedseg.models.u_shape import ascend, descend, join, stem, undo_stem


def UMPUNet(
    input_shape: Sequence[int | None] = (64, 64, 64, 1),
    num_classes: int = 1,
    *,
    filters: int = 32,
    levels: int = 4,
    downsample: int = 1,
    transformer_blocks: int = 4,
    attention_heads: int = 4,
    shape_branch: bool = True,
    shape_head: bool = False,
) -> keras.Model:
    """Builds UMP-UNet, for volumes. See `UNet` for the other arguments.

    >>> model = UMPUNet(input_shape=(64, 64, 64, 1), shape_head=True)
    >>> model.compile("adam", {"probabilities": HybridLoss(), "edges": EdgeLoss()})
    >>> model.fit(volumes, {"probabilities": masks, "edges": masks})

    Args:
        transformer_blocks: How many run on the bottleneck, with one token a voxel.
        attention_heads: Of each block.
        shape_branch: Feed the decoder a branch made of max- and average-pooled encoder features.
        shape_head: Give the named outputs `probabilities` and `edges`, the branch's guess at the
            borders of the classes, for `tfmedseg.losses.EdgeLoss`.
    """
    if shape_head and not shape_branch:
        raise UsageError("shape_head reads the shape branch. Switch on both, or neither.")
    image = keras.Input(input_shape, name="image")
    *skips, x = descend(stem(image, filters, downsample), filters, levels, residual_block)
    # A convolution, unlike a table of positions, fits any size.
    x = layers.Add(name="positioned")([x, conv(x, x.shape[-1], 3, "position")])
    for index in range(transformer_blocks):
        x = _transformer_block(x, attention_heads, f"transformer{index}")
    features = [*skips, layers.LayerNormalization(name="transformer_norm")(x)]
    if shape_branch:
        shape = _shape_branch(skips, filters)
        features[1] = layers.Concatenate(name="with_shape")([features[1], shape])
    x = undo_stem(ascend(features, filters)[0], image, downsample)
    outputs = probability_head(x, image, num_classes)
    if shape_head:
        outputs = {"probabilities": outputs, "edges": edge_head(shape, image)}
    return keras.Model(image, outputs, name="ump-unet")


def _transformer_block(x: KerasTensor, heads: int, name: str) -> KerasTensor:
    update = layers.LayerNormalization(name=f"{name}_attention_norm")(x)
    update = SpatialSelfAttention(heads, name=f"{name}_attention")(update)
    x = layers.Add(name=f"{name}_attended")([x, update])
    update = layers.LayerNormalization(name=f"{name}_mlp_norm")(x)
    update = conv(update, 2 * x.shape[-1], 1, f"{name}_expand", activation="relu")
    return layers.Add(name=name)([x, conv(update, x.shape[-1], 1, f"{name}_project")])


def _shape_branch(skips: Sequence[KerasTensor], filters: int) -> KerasTensor:
    """Coarse to fine, up to the second level. A maximum differs from a mean only at an edge."""
    x = None
    for level, skip in reversed(list(enumerate(skips))):
        name = f"shape{level}"
        pooled = [pool(skip, f"{name}_peak"), pool(skip, f"{name}_mean", average=True)]
        x = layers.Concatenate(name=f"{name}_join")(pooled) if x is None else join(x, pooled, name)
        x = conv_norm(x, filters, 3 if level == 0 else 1, name)
    return x
