from dataclasses import replace

import numpy as np
import pytest

from tests import files
from tfmedseg import Scan, Segmenter
from tfmedseg.errors import InputError, UsageError
from tfmedseg.inference.tiling import blend_windows, window_starts
from tfmedseg.model_folder import ModelInfo
from tfmedseg.preprocessing import Preprocessing, Tiling


class Brightness:
    """Calls bright pixels lesion, and remembers what it was given."""

    classes = 1

    def __init__(self, input_shape):
        self.input_shape, self.given = input_shape, []

    def __call__(self, batch):
        self.given += list(batch)
        return 1 / (1 + np.exp(-4 * (batch[..., :1] - 0.5)))


def model(steps, **options):
    info = ModelInfo("brightness", ("background", "lesion"), steps)
    return Segmenter(info, Brightness((*steps.size, steps.channels)), **options)


@pytest.mark.parametrize("length", [1, 63, 64, 65, 100, 1000])
@pytest.mark.parametrize(("overlap", "alignment"), [(0, 1), (0.25, 1), (0.5, 16)])
def test_windows_cover_and_overlap(length, overlap, alignment):
    starts = window_starts(length, 64, overlap, alignment)
    assert starts[0] <= 0 and starts[-1] + 64 >= length
    assert not (starts % alignment).any()
    assert (np.diff(starts) <= 64 * (1 - overlap)).all()


@pytest.mark.parametrize("shape", [(5, 7), (32, 32), (70, 131), (9, 40, 17), (50, 16, 33)])
def test_blending_changes_nothing_that_windows_agree_on(shape):
    steps = Preprocessing((32, 32, 16)[: len(shape)], 1, tiling=Tiling(overlap=0.3))
    scan = np.random.default_rng(0).random((*shape, 1), np.float32)
    blended = blend_windows(scan, steps, lambda batch: np.concatenate([batch, -batch], -1))
    np.testing.assert_allclose(blended, steps.standardise(scan) * [1, -1], atol=1e-4)


def test_an_image_is_seen_at_the_models_pixel_size():
    segmenter = model(Preprocessing((64, 64), 1, tiling=Tiling((0.5, 0.5))))
    image = files.box(size=(32, 32), at=(8, 8))
    assert (segmenter.predict(image).mask == (image > 0)).all()
    assert (segmenter.runtime.given[-1] > 0.5).sum() == 12 * 16
    assert segmenter.predict(image, pixel_size=1.0).mask.shape == (32, 32)
    assert (segmenter.runtime.given[-1] > 0.5).sum() == pytest.approx(4 * 12 * 16, rel=0.08)
    with pytest.raises(InputError, match="too coarse"):
        segmenter.predict(image, pixel_size=50)
    loop = Scan(np.stack([image, image[::-1]])[..., None], "cine")
    assert (segmenter.predict(loop).mask == (loop.pixels[..., 0] > 0)).all()


@pytest.mark.parametrize("tiling", [None, Tiling()])
@pytest.mark.parametrize(("tta", "views"), [(True, 2), (3, 3), (5, 5)])
@pytest.mark.parametrize("combine", ["mean", "vote"])
def test_every_view_is_turned_back(tiling, tta, views, combine):
    steps = Preprocessing((96, 80), 1, tiling=tiling)
    segmenter, image = model(steps, tta=tta, combine=combine), files.box()
    assert (segmenter.predict(image).mask != (image > 0)).sum() <= 8
    assert len(segmenter.runtime.given) == views


def test_a_vote_outweighs_one_sure_view_and_the_mean_breaks_ties():
    info = ModelInfo("fixed", ("background", "a", "b"), Preprocessing((32, 32), 1))

    def winner(answers, combine):
        class Scripted(Brightness):
            classes = 3

            def __call__(self, batch):
                return np.broadcast_to(np.float32(answers.pop()), (1, 32, 32, 3))

        segmenter = Segmenter(info, Scripted((32, 32, 1)), tta=3, combine=combine)
        return segmenter.predict(files.box()).mask.max()

    lopsided = [[0, 0.51, 0.49], [0, 0.51, 0.49], [0, 0, 1]]
    assert (winner([*lopsided], "mean"), winner([*lopsided], "vote")) == (2, 1)
    assert winner([[0.4, 0.3, 0.3], [0.3, 0.4, 0.3], [0, 0.1, 0.9]], "vote") == 2
    with pytest.raises(UsageError, match="3 or 5"):
        Segmenter(replace(info, class_names=("a", "b")), Brightness((32, 32, 1)), tta=4)
