"""Picks the precision and the devices that this machine trains fastest with."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np

from tfmedseg.data.sampler import Batches

ACCELERATOR = "GPU"
_CPU_INFO = Path("/proc/cpuinfo")


def precision_policy(model: keras.Model) -> str:
    if keras.backend.backend() != "tensorflow":
        has_gpu = any(name.startswith("gpu") for name in keras.distribution.list_devices())
        return "mixed_bfloat16" if has_gpu else "float32"
    import tensorflow as tf

    if gpus := tf.config.list_physical_devices("GPU"):
        capability = tf.config.experimental.get_device_details(gpus[0]).get("compute_capability")
        generation = capability[0] if capability else 0
        return {7: "mixed_float16"}.get(
            generation, "mixed_bfloat16" if generation > 7 else "float32"
        )
    # oneDNN's depthwise gradients take longer in bfloat16 than the other layers save.
    if any(isinstance(layer, keras.layers.DepthwiseConv2D) for layer in model.layers):
        return "float32"
    flags = _CPU_INFO.read_text() if _CPU_INFO.exists() else ""
    return "mixed_bfloat16" if "avx512_bf16" in flags or "amx_bf16" in flags else "float32"


def on_all_devices() -> AbstractContextManager:
    """A model built in here splits each batch over the GPUs, unless a strategy is set already."""
    if keras.backend.backend() != "tensorflow":
        return nullcontext()
    import tensorflow as tf

    if tf.distribute.has_strategy() or len(tf.config.list_logical_devices(ACCELERATOR)) < 2:
        return nullcontext()
    scope: AbstractContextManager = tf.distribute.MirroredStrategy(
        tf.config.list_logical_devices(ACCELERATOR)
    ).scope()
    return scope


def for_devices(batches: Batches, model: keras.Model) -> Batches:
    is_tensorflow = keras.backend.backend() == "tensorflow"
    devices = model.distribute_strategy.num_replicas_in_sync if is_tensorflow else 1
    return batches if devices == 1 else _EvenShares(batches, devices)


@dataclass(frozen=True)
class _EvenShares:
    """Repeats a batch's first items until each device has as many, which Keras needs."""

    batches: Batches
    devices: int

    def __len__(self) -> int:
        return len(self.batches)

    def batch(self, epoch: int, step: int) -> tuple[np.ndarray, np.ndarray]:
        inputs, targets = self.batches.batch(epoch, step)
        chosen = np.arange(math.ceil(len(inputs) / self.devices) * self.devices) % len(inputs)
        return inputs[chosen], targets[chosen]
