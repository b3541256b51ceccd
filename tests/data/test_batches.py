import numpy as np
import pytest
import tensorflow as tf

from tests import files
from tfmedseg import load_dataset
from tfmedseg.data import Augmentation, sampler
from tfmedseg.preprocessing import Preprocessing


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return load_dataset(files.phantoms(tmp_path_factory.mktemp("data"), 14, classes=3))


def test_batches_are_a_dataset_that_changes_each_epoch(data):
    batches = data.train.batches(4, size=(32, 48), augment=True)
    assert isinstance(batches, tf.data.Dataset)
    first, second = (list(batches.as_numpy_iterator()) for _ in range(2))
    assert len(first) == len(batches) == 3
    images, masks = first[0]
    assert (images.shape, masks.shape) == ((4, 32, 48, 1), (4, 32, 48, 3))
    assert (masks.sum(axis=-1) == 1).all()
    assert not np.array_equal(images, second[0][0])


def test_validation_sees_what_prediction_sees(data):
    images, _ = next(data.test.batches(8, size=48).as_numpy_iterator())
    assert len(images) == len(data.test)
    np.testing.assert_allclose(
        images[0], data.prepared[-1](data.test[0].read()[0].pixels), atol=1e-3
    )


@pytest.mark.parametrize("seed", range(8))
def test_image_and_mask_move_together(seed):
    labels = files.box(1, (80, 96), at=(24, 30))
    change = Augmentation(upright=False, appearance=0)
    image, moved = change(
        labels[..., None] * np.float32(1), labels, (64, 64), np.random.default_rng(seed)
    )
    assert moved.any()
    assert np.count_nonzero((image[..., 0] > 0.5) != moved) <= 4


def test_a_set_past_the_cache_streams_the_same_batches(data, monkeypatch):
    arguments = (4, Preprocessing((32, 32), 1), Augmentation())
    expected = data.train.sampler(*arguments).batch(3, 1)
    monkeypatch.setattr(sampler, "CACHE_BYTES", 0)
    streaming = data.train.sampler(*arguments)
    np.testing.assert_equal(streaming.batch(3, 1), expected)
    assert not streaming._cache
