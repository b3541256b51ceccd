"""How well a registration network carries labels from one patient to another."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfmedseg.data import Dataset, Example, load_dataset
from tfmedseg.errors import InputError
from tfmedseg.evaluation.measures import class_dice
from tfmedseg.evaluation.selection import select_cases
from tfmedseg.evaluation.statistics import margin_of_pairs
from tfmedseg.io.discover import Location
from tfmedseg.registration.registrar import Registrar, unregistered
from tfmedseg.registration.sampler import fixed_pairs


def evaluate_registration(
    data: Dataset | Location, model: Location | Registrar, split: str | None = None
) -> dict[str, Any]:
    """Registers another patient's volume onto each case, and compares their labels.

    Gives the Dice over classes with and without registration, each with its 95% interval, the
    Dice of each class, and the share of folded voxels.
    """
    data = data if isinstance(data, Dataset) else load_dataset(data)
    registrar = Registrar.load(model)
    examples, description, notes = select_cases(data, split, registrar.info)
    if len(examples) < 2:
        raise InputError(
            f"{data.roots[0]}: {description} holds no pair. Name another with --split."
        )
    after: list[np.ndarray] = []
    before: list[np.ndarray] = []
    folded = []
    for own, other in fixed_pairs(examples):
        (fixed, truth), (moving, labels) = examples[own].read(), examples[other].read()
        result = registrar.register(moving, fixed)
        folded.append(result.folded)
        for scores, way in ((after, result), (before, unregistered(moving, fixed))):
            scores.append(class_dice(truth, way.warp_labels(labels), len(data.class_names)))
    by_class = zip(
        data.class_names[1:], np.ma.masked_invalid(after).mean(axis=0).tolist(), strict=True
    )
    return {
        "cases": description,
        "notes": notes,
        "pairs": len(examples),
        "dice": mean_dice(after, examples),
        "unregistered": mean_dice(before, examples),
        "classes": dict(by_class),
        "folded": {"mean": float(np.mean(folded)), "most": max(folded)},
    }


def mean_dice(scores: Sequence[np.ndarray], examples: Sequence[Example]) -> dict[str, float]:
    """Over classes and then the examples' `fixed_pairs`."""
    means = np.ma.masked_invalid(scores).mean(axis=1).filled(1)
    groups = np.array([example.group for example in examples])
    groups = groups if len(set(groups)) > 1 else np.arange(len(groups))
    mean, margin = (
        float(means.mean()),
        margin_of_pairs(means, groups[np.array(fixed_pairs(examples))]),
    )
    return {"mean": mean, "low": max(mean - margin, 0.0), "high": min(mean + margin, 1.0)}


def score_table(scores: dict[str, dict[str, Any]]) -> Iterator[str]:
    """Markdown lines for a model card. The keys must be safe as Markdown."""
    yield "Each case is registered with one of another patient. Dice is that of their labels,"
    yield "averaged over classes and pairs, with 95% intervals."
    yield ""
    yield "| Cases | Pairs | Dice | Without registration | Folded voxels |"
    yield "|---|---|---|---|---|"
    for cases, summary in scores.items():
        dice = (
            "{mean:.3f} ({low:.3f} to {high:.3f})".format(**summary[name])
            for name in ("dice", "unregistered")
        )
        folded = "{mean:.3%}, at most {most:.3%}".format(**summary["folded"])
        yield f"| {cases} | {summary['pairs']} | {' | '.join(dice)} | {folded} |"
