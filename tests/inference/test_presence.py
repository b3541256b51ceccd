import numpy as np
import pytest

from tests.files import box
from tfmedseg import Segmenter
from tfmedseg.inference.ensemble import EnsembleRuntime
from tfmedseg.inference.presence import mean_of_present

FOUND = box(0.8, (160, 160), (20, 20), np.float32)[..., None]


class Answers:
    """A runtime that gives these answers in turn."""

    input_shape, classes = (160, 160, 1), 1

    def __init__(self, *answers):
        self._answers = iter(answers)

    def __call__(self, batch):
        return next(self._answers)[np.newaxis]


@pytest.mark.parametrize("classes", [1, 2])
@pytest.mark.parametrize(("present", "count", "peak"), [(1, 2, 0.8), (3, 5, 0.8), (2, 5, 0.32)])
def test_emptied_answers_vote(present, count, peak, classes):
    answers = np.stack([FOUND * (index < present) for index in range(count)])
    answers = np.concatenate([1 - answers, answers], axis=-1)[..., -classes:]
    assert mean_of_present(answers)[..., -1].max() == pytest.approx(peak)


def test_one_emptied_view_or_fold_of_two_erases_no_lesion(segmenter):
    info, image = segmenter.info, np.eye(160, dtype=np.uint8)
    folds = [Segmenter(info, Answers(answer)) for answer in (FOUND, FOUND * 0)]
    for model in (
        Segmenter(info, Answers(FOUND, FOUND * 0), tta=True),
        Segmenter(info, EnsembleRuntime(folds, info.preprocessing)),
    ):
        np.testing.assert_array_equal(model.predict(image).mask, FOUND[..., 0] > 0)
