import numpy as np
import pytest

from tfmedseg.evaluation.matching import Tally, coco_precision
from tfmedseg.inference.finding import Found

TRUTHS = [np.float32([[0, 0, 10, 10, 1], [50, 50, 70, 70, 1]]), np.zeros((0, 5), "f")]


def found(*rows):
    table = np.float32(rows).reshape(-1, 6)
    return Found(table[:, :4], table[:, 4], table[:, 5].astype(int))


def test_counts_and_threshold_of_a_worked_example():
    hit, small, again = [0, 0, 10, 9, 0.9, 1], [58, 58, 62, 62, 0.6, 1], [0, 0, 9, 10, 0.2, 1]
    founds = [found(hit, small, again), found([0, 0, 5, 5, 0.7, 1])]
    strict, loose = Tally.of(TRUTHS, founds), Tally.of(TRUTHS, founds, by_centre=True)
    counts = strict.at(0.5)
    assert [counts[name] for name in ("found", "missed", "false_alarms")] == [1, 1, 2]
    assert (strict.sensitivity(4), loose.sensitivity(0.25), loose.sensitivity(0.5)) == (0.5, 0.5, 1)
    assert strict.threshold_for(0.5) == pytest.approx(0.8)
    assert loose.threshold_for(0.5) == pytest.approx(0.4)


def test_no_findings_score_zero():
    assert coco_precision(TRUTHS, [found(), found()]) == (0, 0)
    assert Tally.of(TRUTHS, [found(), found()]).threshold_for(1) is None


def test_the_resampled_precision_is_that_of_coco():
    rng, truths, founds = np.random.default_rng(0), [], []
    for _ in range(30):
        corners = np.tile(rng.uniform(0, 60, (3, 2)), 2) + np.array([0, 0, 30, 30])
        classes, scores = rng.integers(1, 3, 3), np.sort(rng.random(6))[::-1]
        truths.append(np.column_stack([corners, classes])[: rng.integers(4)])
        boxes = np.tile(corners, (2, 1)) + rng.uniform(-8, 8, (6, 4))
        founds.append(Found(boxes, scores, np.tile(classes, 2)))
    weights = rng.integers(3, size=30)
    drawn = np.repeat(np.arange(30), weights)
    expected = coco_precision([truths[i] for i in drawn], [founds[i] for i in drawn])[0]
    assert 0.2 < expected < 0.9
    assert Tally.of(truths, founds).mean_average_precision(weights) == pytest.approx(expected)
