"""From per-case scores to means with intervals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfmedseg.evaluation.measures import METRICS, Counts

_RESAMPLES = 2000
# With fewer patients than this, resampling them says next to nothing.
_LEAST_GROUPS = 5


@dataclass(frozen=True)
class CaseScore:
    """`metrics` is None where the case does not hold the class."""

    case: str
    group: int
    class_name: str
    counts: Counts
    metrics: dict[str, float] | None

    @property
    def outcome(self) -> str:
        if self.metrics is None:
            return "false alarm" if self.counts.claimed else "clear"
        return "found" if self.counts.hit else "missed"

    def row(self) -> dict[str, Any]:
        metrics = self.metrics or dict.fromkeys(METRICS)
        return {"case": self.case, "class": self.class_name, "outcome": self.outcome, **metrics}


def summarise_classes(scores: Sequence[CaseScore], names: Iterable[str]) -> dict[str, Any]:
    return {name: summarise_class([s for s in scores if s.class_name == name]) for name in names}


def summarise_class(scores: Sequence[CaseScore]) -> dict[str, Any]:
    outcomes = [score.outcome for score in scores]
    lesions = [score for score in scores if score.metrics]
    total = Counts(*map(sum, zip(*(score.counts for score in scores), strict=True)))
    pooled = total.overlap()
    background = Counts(total.rest, total.missed, total.claimed, total.hit).overlap()
    return {
        "with_lesion": len(lesions),
        "missed": outcomes.count("missed"),
        "without_lesion": len(scores) - len(lesions),
        "false_alarms": outcomes.count("false alarm"),
        **_means(lesions),
        "pooled": {**pooled, "iou_with_background": (pooled["iou"] + background["iou"]) / 2},
    }


def _means(scores: Sequence[CaseScore]) -> dict[str, Any]:
    """Percentile bootstrap over patients, whose images are not independent."""
    if not scores:
        return {"resampled": None, "metrics": {}}
    values = np.array([[(score.metrics or {})[name] for name in METRICS] for score in scores])
    _, groups = np.unique([score.group for score in scores], return_inverse=True)
    by_group = _LEAST_GROUPS <= groups.max() + 1 < len(scores)
    groups = groups if by_group else np.arange(len(scores))
    sizes = np.bincount(groups)
    sums = np.column_stack([np.bincount(groups, column) for column in values.T])
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    times_drawn = (np.bincount(draw, minlength=len(sizes)) for draw in draws)
    means = [times @ sums / (times @ sizes) for times in times_drawn]
    columns = np.vstack([values.mean(axis=0), np.percentile(means, [2.5, 97.5], axis=0)]).T
    return {
        "resampled": "groups" if by_group else "cases",
        "metrics": {
            name: dict(zip(("mean", "low", "high"), column.tolist(), strict=True))
            for name, column in zip(METRICS, columns, strict=True)
        },
    }
