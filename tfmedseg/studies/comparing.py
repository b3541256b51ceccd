"""`compare`: gathers runs' scores on the same cases."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfmedseg.data import Dataset, load_dataset
from tfmedseg.errors import InputError, UsageError
from tfmedseg.evaluation import evaluate
from tfmedseg.inference import Segmenter
from tfmedseg.io.discover import Location
from tfmedseg.studies.analysis import analyse
from tfmedseg.studies.comparison import Comparison
from tfmedseg.studies.scores import Scores, scores_of, store_scores, stored_scores
from tfmedseg.studies.variants import Run, pool


def compare(
    runs: Sequence[Location],
    data: Dataset | Location | None = None,
    *,
    split: str | None = None,
    metric: str | None = None,
    class_name: str | None = None,
    all_pairs: bool = False,
    runtime: str = "auto",
) -> Comparison:
    """Compares each variant with the first. Runs that differ only by seed are one variant.

    >>> print(compare(["runs/full-1", "runs/full-2", "runs/plain-1", "runs/plain-2"]).markdown())

    Args:
        runs: Presets, model folders, or the folders of cross-validations.
        data: Scores every run on it. Without it, the scores stored in the runs are read.
        split: As for `evaluate`; among stored scores also "out-of-fold".
        metric: One of `evaluate`'s; by default Dice, or a detector's F1 for each image.
        class_name: By default a case counts by the mean of the classes that it holds.
        all_pairs: Compares every variant with every other.
    """
    if isinstance(runs, str | Path) or len(runs) < 2:
        raise UsageError("Give two or more runs to compare.")
    read = [Run.read(run) for run in runs]
    if len({run.folder.resolve() for run in read}) < len(read):
        raise UsageError("A run is given twice. Give each once.")
    if data is None:
        scores = _stored_in_all(read, split)
    else:
        data = data if isinstance(data, Dataset) else load_dataset(data)
        scores = [_score(run, data, split, runtime) for run in read]
    for run, own in zip(read, scores, strict=True):
        if own.cases_digest != scores[0].cases_digest:
            raise _not_comparable(read[0], scores[0], run, own)
    by_folder = {run.folder: own for run, own in zip(read, scores, strict=True)}
    return replace(analyse(pool(read), by_folder, metric, class_name, all_pairs), data=data)


def _score(run: Run, data: Dataset, split: str | None, runtime: str) -> Scores:
    segmenter = Segmenter.load(run.folder, runtime)
    scores = scores_of(evaluate(data, segmenter, split=split), data, segmenter, split)
    store_scores(run.folder, scores)
    return scores


def _stored_in_all(runs: Sequence[Run], split: str | None) -> list[Scores]:
    """The one set of cases that every run has scores for; among several, the test cases."""
    stored = []
    for run in runs:
        own = [scores for scores in stored_scores(run.folder) if split in (None, scores.split)]
        if not own:
            raise InputError(
                f"{run.folder}: no {f'{split} ' if split else ''}scores are stored in it. Add "
                "--data, or run evaluate with it first."
            )
        stored.append({scores.cases_digest: scores for scores in own})
    shared = list(stored[0])
    for run, by_cases in zip(runs, stored, strict=True):
        if not by_cases.keys() & shared:
            raise _not_comparable(runs[0], stored[0][shared[0]], run, next(iter(by_cases.values())))
        shared = [digest for digest in shared if digest in by_cases]
    shared = [digest for digest in shared if stored[0][digest].split == "test"] or shared
    if len(shared) > 1:
        choices = "; ".join(stored[0][digest].scored for digest in shared)
        raise UsageError(f"The runs share several scores ({choices}). Add --split or --data.")
    return [by_cases[shared[0]] for by_cases in stored]


def _not_comparable(first: Run, expected: Scores, run: Run, found: Scores) -> InputError:
    ones, others = ({row.case for row in scores.rows} for scores in (expected, found))
    cause = (
        "the same images, but with other masks, classes or task"
        if ones == others
        else f"different cases ({len(ones)} and {len(others)}, of which {len(ones & others)} "
        "are shared)"
    )
    return InputError(
        f"{first.folder} and {run.folder} were scored on {cause}, so they cannot be compared. "
        "Score both on the same cases with --data and --split."
    )
