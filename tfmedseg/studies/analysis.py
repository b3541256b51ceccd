"""From runs' scores on the same cases to a `Comparison`."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfmedseg.errors import InputError, UsageError
from tfmedseg.evaluation import statistics
from tfmedseg.studies.comparison import SHARES, Comparison, Contrast, Variant
from tfmedseg.studies.scores import Scores
from tfmedseg.studies.variants import Run, differences

_CORRECTED = ("t_test_p", "wilcoxon_p", "mann_whitney_p")


def analyse(
    pools: Mapping[str, Sequence[Run]],
    scores: Mapping[Path, Scores],
    metric: str | None,
    class_name: str | None,
    all_pairs: bool,
) -> Comparison:
    # Runs may have been scored with and without patient ids; the fewest patients are the safest.
    first = min(scores.values(), key=lambda own: len({row.patient for row in own.rows}))
    places = _places(first, class_name)
    metric = _chosen_metric(metric, list(scores.values()))
    groups = np.array([first.rows[own[0]].patient for own in places.values()])
    notes = list(_notes(pools, scores))
    patients = len(set(groups))
    if patients < 2:
        groups = np.arange(len(groups))
        notes.append("All cases are of one patient, so the intervals hold for that patient alone.")

    variants, baseline = [], next(iter(pools.values()))[0]
    for name, runs in pools.items():
        own = [scores[run.folder] for run in runs]
        rows = (run.rows for run in own)
        values = np.array(
            [[np.mean([r[i].metrics[metric] for i in at]) for at in places.values()] for r in rows]
        )
        estimate = statistics.estimate_mean(values, groups)
        bounds = (0, 1) if metric in SHARES else (0, np.inf)
        low, high = np.clip([estimate.low, estimate.high], *bounds).tolist()
        outcomes = [
            r.outcome for run in own for r in run.rows if class_name in (None, r.class_name)
        ]
        variants.append(
            Variant(
                name=name,
                runs=[run.folder for run in runs],
                differs_by=differences(runs[0], baseline),
                mean=estimate.mean,
                low=low,
                high=high,
                headline=float(np.mean([run.headline for run in own])),
                missed=outcomes.count("missed") / len(own),
                false_alarms=outcomes.count("false alarm") / len(own),
                without_lesion=sum(map(outcomes.count, ("false alarm", "clear"))) // len(own),
                parameters=own[0].cost.parameters,
                milliseconds=float(np.median([run.cost.milliseconds for run in own])),
                values=values,
            )
        )
    pairs = [p for p in itertools.combinations(variants, 2) if all_pairs or p[0] is variants[0]]
    return Comparison(
        scored=first.scored,
        metric=metric,
        class_name=class_name,
        unit=first.unit,
        cases=list(places),
        patients=patients,
        variants=variants,
        contrasts=_corrected([_contrast(own, other, groups) for other, own in pairs]),
        notes=notes,
    )


def _places(scores: Scores, class_name: str | None) -> dict[str, list[int]]:
    """For each case with a lesion, its rows. Copies of an image count once."""
    classes = sorted({row.class_name for row in scores.rows})
    if class_name not in (None, *classes):
        raise UsageError(f"There is no class {class_name!r}. Choose from {', '.join(classes)}.")
    places = defaultdict(list)
    for index, row in enumerate(scores.rows):
        if row.metrics and class_name in (None, row.class_name):
            places[row.case].append(index)
    if len(places) < 2:
        raise InputError(
            f"{scores.scored}: fewer than two cases hold {class_name or 'a lesion'}, so there is "
            "nothing to test. Score more cases."
        )
    return places


def _chosen_metric(metric: str | None, scores: Sequence[Scores]) -> str:
    known = list(next(row.metrics for row in scores[0].rows if row.metrics))
    if metric not in (None, *known):
        raise UsageError(f"Unknown metric {metric!r}. Choose from {', '.join(known)}.")
    if metric not in (None, *SHARES) and len({own.unit for own in scores}) > 1:
        raise InputError("Some runs were scored in mm and some in px. Score all with --data.")
    return metric or known[0]


def _contrast(own: Variant, other: Variant, groups: np.ndarray) -> Contrast:
    gap = statistics.estimate_difference(own.values, other.values, groups)
    tests = statistics.patient_tests(own.values, other.values, groups)
    return Contrast(own.name, other.name, gap.mean, gap.low, gap.high, gap.p, **vars(tests))


def _corrected(contrasts: Sequence[Contrast]) -> list[Contrast]:
    holm = {name: statistics.holm([vars(c)[name] for c in contrasts]) for name in _CORRECTED}
    return [
        replace(contrast, holm={name: values[index] for name, values in holm.items()})
        for index, contrast in enumerate(contrasts)
    ]


def _notes(pools: Mapping[str, Sequence[Run]], scores: Mapping[Path, Scores]) -> Iterator[str]:
    if lone := [name for name, runs in pools.items() if len(runs) == 1]:
        yield (
            f"With one seed, training noise is not covered: {', '.join(lone)}. Another seed may "
            "reverse a small difference; train with several."
        )
    if len(pools) == 1:
        yield "These runs differ only by seed, so they are one variant."
    engines = defaultdict(list)
    for name, runs in pools.items():
        own = [scores[run.folder] for run in runs]
        for note in dict.fromkeys(note for run in own for note in run.notes):
            yield f"{name}: {note}"
        engines[" or ".join(sorted({run.cost.timed_on for run in own}))].append(name)
    if len(engines) == 1:
        yield f"Latency was timed with {next(iter(engines))}."
    else:
        parts = (f"{', '.join(names)} with {engine}" for engine, names in engines.items())
        yield f"Latency was timed in different ways: {'; '.join(parts)}."
