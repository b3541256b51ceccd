"""The sampler as `model.fit` takes it."""

import itertools
from typing import Any

import keras
import numpy as np

from tfmedseg.data.sampler import Batches
from tfmedseg.parallel import usable_cores


def as_tf_dataset(sampler: Batches, first_epoch: int = 0) -> Any:
    """A `tf.data.Dataset` of one epoch; each pass over it is the next epoch."""
    import tensorflow as tf

    epochs = itertools.count(first_epoch)
    shapes = [(None, *array.shape[1:]) for array in sampler.batch(first_epoch, 0)]

    def steps(_: Any) -> Any:
        epoch = tf.numpy_function(lambda: np.int64(next(epochs)), [], tf.int64)
        return tf.data.Dataset.range(len(sampler)).map(lambda step: (epoch, step))

    def load(epoch: Any, step: Any) -> tuple[Any, Any]:
        images, masks = tf.numpy_function(sampler.batch, [epoch, step], [tf.float32] * 2)
        images.set_shape(shapes[0])
        masks.set_shape(shapes[1])
        return images, masks

    options = tf.data.Options()
    # The tuner has nothing to tune here, and an epoch's end can wait many seconds for its thread.
    options.autotune.enabled = False
    # Not `from_generator`: it retunes malloc for the whole process, which slows every step.
    return (
        tf.data.Dataset.range(1)
        .flat_map(steps)
        .apply(tf.data.experimental.assert_cardinality(len(sampler)))
        .map(load, num_parallel_calls=max(usable_cores() - 1, 1))
        .prefetch(2)
        .with_options(options)
    )


class SamplerDataset(keras.utils.PyDataset):
    """The same batches without TensorFlow, for Keras on JAX or PyTorch."""

    def __init__(self, sampler: Batches, first_epoch: int = 0) -> None:
        super().__init__(workers=usable_cores())
        self._sampler = sampler
        self._epoch = first_epoch

    def __len__(self) -> int:
        return len(self._sampler)

    def __getitem__(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        return self._sampler.batch(self._epoch, step)

    def on_epoch_end(self) -> None:
        self._epoch += 1


def for_backend(sampler: Batches, first_epoch: int = 0) -> Any:
    front = as_tf_dataset if keras.backend.backend() == "tensorflow" else SamplerDataset
    return front(sampler, first_epoch)
