"""`cross_validate`: one ordinary run for each fold, and every case's out-of-fold score."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tfmedseg.data import Dataset, load_dataset
from tfmedseg.errors import InputError, UsageError
from tfmedseg.evaluation import Evaluation, evaluate
from tfmedseg.evaluation.lookup import case_names
from tfmedseg.evaluation.summary import summarise_classes
from tfmedseg.inference.ensemble import fold_folder
from tfmedseg.io.atomic import write_bytes
from tfmedseg.io.discover import Location
from tfmedseg.io.tables import encode_rows, read_json, write_table
from tfmedseg.model_folder import FOLDS_FILE, RUN_FILE
from tfmedseg.studies.cluster import connect
from tfmedseg.studies.folds import checked_plan, draw_folds, given, without_test_cases
from tfmedseg.studies.ray_session import require_ray
from tfmedseg.studies.scores import Scores, joined, scores_of, store_scores
from tfmedseg.training import Recipe, train
from tfmedseg.training.run_folder import Plan, read_plan, require_usable

ASSIGNMENT_FILE = "folds.csv"
CASES_FILE = "out-of-fold.csv"
_DEFAULTS = {"folds": 5, "include_test": False}


@dataclass(frozen=True)
class CrossValidation:
    """`mean` and `deviation` are of the folds' Dice, or of a detector's mAP50.

    Attributes:
        folds: Each fold's evaluation on the cases that it never saw.
        out_of_fold: All of them as one; None for a detector.
    """

    folds: Sequence[Any]
    out_of_fold: Evaluation | None
    mean: float
    deviation: float
    notes: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        whole = self.out_of_fold and self.out_of_fold.to_dict()
        return {**vars(self), "folds": [own.summary() for own in self.folds], "out_of_fold": whole}


def cross_validate(
    data: Dataset | Location | Callable[[], Dataset],
    out: Location,
    *,
    folds: int | None = None,
    include_test: bool = False,
    resume: bool = False,
    ray: str | None = None,
    progress: bool = True,
    own_process: bool = False,
    on_epoch: Callable[[dict[str, float]], None] | None = None,
    **settings: Any,
) -> CrossValidation:
    """Trains a model for each fold into the new folder `out`, which then loads as their ensemble.

    >>> cross_validate("BUSI/", "runs/cv", minutes=5).out_of_fold.dice

    Args:
        folds: 5 by default. They depend on the data alone, so that any two runs can be compared.
        include_test: Also folds a test split that the data itself names.
        resume: Continues `out` with the settings that it began with.
        ray: A cluster's address, to train the folds side by side.
        settings: As for `train`; `minutes` is for each fold.
    """
    folder = Path(out)
    asked = {**settings, "folds": folds, "include_test": include_test or None}
    plan = _continued(folder, given(asked), resume)
    if ray:
        require_ray()
    data = data if isinstance(data, Dataset) else data() if callable(data) else load_dataset(data)
    used = data if plan["include_test"] else without_test_cases(data, also_drawn=False)
    parts = list(enumerate(draw_folds(used, plan["folds"]), 1))
    settings = {name: value for name, value in plan.items() if name not in _DEFAULTS}
    if isinstance(settings.get("recipe"), dict):
        settings["recipe"] = Recipe.from_dict(settings["recipe"])
    shared = read_plan(fold_folder(folder, 1)) or checked_plan(settings, parts[0][1])
    write_bytes(folder / FOLDS_FILE, json.dumps(plan, indent=2).encode(), durable=True)

    manner = {"progress": progress and not ray, "own_process": own_process or bool(ray)}
    work = functools.partial(_run_fold, folder, shared, {**manner, "on_epoch": on_epoch})
    if ray:
        with connect(ray, folder) as cluster:
            done = list(cluster.map(work, parts))
    else:
        done = list(map(work, parts))
    if None in done:
        raise InputError(
            f"{fold_folder(folder, done.index(None) + 1)}: its worker died again and again, "
            "perhaps for memory. Add --resume to go on."
        )
    names = {example.case: name for example, name in case_names(used).items()}
    with write_table(folder / ASSIGNMENT_FILE, ["image", "patient", "fold"]) as file:
        file.write(encode_rows([names[e.case], e.group, n] for n, own in parts for e in own.test))
    held = len(data) - len(used)
    notes = [f"The data's own test split, {held} cases, is in no fold."] if held else []
    return _gathered(folder, used, done, notes)


def _continued(folder: Path, asked: dict[str, Any], resume: bool) -> dict[str, Any]:
    """Folds that have not begun must follow the settings of those that have."""
    asked, path = json.loads(json.dumps(asked, default=vars)), folder / FOLDS_FILE
    if asked.get("folds", 2) < 2:
        raise UsageError(f"Give two or more folds, not {asked['folds']}.")
    if not path.is_file():
        require_usable(folder, resume=False)
    if not any(folder.glob(f"fold-*/{RUN_FILE}")):
        return {**_DEFAULTS, **asked}
    if not resume:
        raise UsageError(f"{folder}: other folds are there. Add --resume, or choose a new folder.")
    stored = read_json(path)
    if not (isinstance(stored, dict) and isinstance(stored.get("folds"), int)):
        raise InputError(f"{path}: it is damaged. Restore it from a copy.")
    if isinstance(stored.get("recipe"), dict):  # It may lack the fields of later versions.
        stored["recipe"] = json.loads(json.dumps(Recipe.from_dict(stored["recipe"]).to_dict()))
    for name, value in asked.items():
        if value != stored.get(name):
            raise UsageError(
                f"{folder}: these folds began with another {name} than {value}. Leave that out, "
                "or choose a new folder."
            )
    return {**_DEFAULTS, **stored}


def _run_fold(
    folder: Path, shared: Plan, manner: dict[str, Any], part: tuple[int, Dataset]
) -> tuple[Any, Scores]:
    """Left to itself each fold would plan by its own cases, and folds could not be averaged."""
    number, data = part
    network = ("start_from",) if shared.start_from else ("model", "options")
    settings = {name: getattr(shared, name) for name in (*network, "recipe", "minutes", "seed")}
    if (fold_folder(folder, number) / RUN_FILE).exists():
        del settings["recipe"]  # It goes on with the one that it has stored.
    segmenter = train(data, fold_folder(folder, number), resume=True, **settings, **manner)
    result = evaluate(data, segmenter, split="test")
    return result, scores_of(result, data, segmenter, "out-of-fold")


def _gathered(
    folder: Path, data: Dataset, done: Sequence[tuple[Any, Scores]], notes: list[str]
) -> CrossValidation:
    results, scores = zip(*done, strict=True)
    notes += dict.fromkeys(note for result in results for note in result.notes)
    # A fold without a lesion has no Dice.
    headlines = [own.headline for own in results if not np.isnan(own.headline)]
    mean, deviation = float(np.mean(headlines)), float(np.std(headlines, ddof=1))
    scored, whole = f"every case in the fold that never saw it ({len(results)} folds)", None
    if isinstance(results[0], Evaluation):
        if len({result.unit for result in results}) > 1:
            raise InputError(
                f"{data.roots[0]}: only some cases have a pixel size, so the folds' distances "
                "differ in unit. Give --pixel-size with --resume."
            )
        cases = [score for result in results for score in result.scores]
        classes = summarise_classes(cases, results[0].classes)
        units = results[0].unit, results[0].volume_unit
        whole = Evaluation(scored, len(data), *units, classes, cases, notes)
        whole.save_cases(folder / CASES_FILE)
    else:
        rows = [row for result in results for row in result.rows]
        replace(results[0], rows=rows).save_cases(folder / CASES_FILE)
    headline = whole.headline if whole else mean
    store_scores(folder, joined(scores, scored=scored, headline=headline, notes=notes))
    return CrossValidation(results, whole, mean, deviation, notes)
