"""A model's scores for each case, kept in its folder so that `compare` needs nothing else."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from tfmedseg.data import Dataset, Example
from tfmedseg.errors import InputError
from tfmedseg.evaluation import Evaluation
from tfmedseg.evaluation.lookup import CaseFinder
from tfmedseg.evaluation.selection import EVERY_CASE
from tfmedseg.inference import Segmenter
from tfmedseg.io.atomic import write_bytes
from tfmedseg.io.tables import read_json
from tfmedseg.model_folder import PRESETS
from tfmedseg.studies.cost import Cost, measure_cost

SCORES_FOLDER = "scores"
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Row:
    """One class of one case.

    Attributes:
        case: The digest of its pixels, which names nobody, and any frame.
        truth: Pixels of the class in the truth, or a detector's lesions, to tell changed labels.
        metrics: Empty where the case does not hold the class.
    """

    case: str
    class_name: str
    truth: int
    patient: int
    outcome: str
    metrics: dict[str, float]

    @property
    def key(self) -> tuple[str, str, int]:
        return self.case, self.class_name, self.truth


@dataclass(frozen=True)
class Scores:
    """Of one run on one set of cases.

    Attributes:
        split: "train", "val", "test", "all" or "out-of-fold".
        scored: Which cases, in words.
        headline: Dice, or a detector's mAP50.
        rows: In an order that depends on the cases alone.
    """

    split: str
    scored: str
    unit: str
    headline: float
    notes: list[str]
    cost: Cost
    rows: list[Row]

    @property
    def cases_digest(self) -> str:
        return hashlib.sha256(json.dumps([row.key for row in self.rows]).encode()).hexdigest()[:8]


def scores_of(result: Any, data: Dataset, segmenter: Segmenter, split: str | None) -> Scores:
    """`result` is what `evaluate` gave for the other three."""
    pairs = list(_rows(result, CaseFinder(data)))
    examples = list(dict.fromkeys(example for example, _ in pairs))
    return Scores(
        split=split or ("all" if result.scored == EVERY_CASE else "test"),
        scored=f"{result.scored} of {', '.join(root.resolve().name for root in data.roots)}",
        unit=getattr(result, "unit", ""),
        headline=result.headline,
        notes=list(result.notes),
        cost=measure_cost(segmenter, examples),
        rows=sorted((row for _, row in pairs), key=lambda row: row.key),
    )


def joined(parts: Sequence[Scores], **changes: Any) -> Scores:
    rows = sorted((row for part in parts for row in part.rows), key=lambda row: row.key)
    return replace(parts[0], rows=rows, **changes)


def is_preset(folder: Path) -> bool:
    return folder.resolve().parent == PRESETS.resolve()


def store_scores(folder: Path, scores: Scores) -> list[str]:
    """Gives a note where the folder cannot be written. Presets are left alone."""
    if is_preset(folder):
        return []
    document = {"format_version": _FORMAT_VERSION, **asdict(scores)}
    path = folder / SCORES_FOLDER / f"{scores.split}-{scores.cases_digest}.json"
    try:
        write_bytes(path, json.dumps(document).encode())
    except InputError:
        return [f"{folder}: it cannot be written, so compare will need --data."]
    return []


def stored_scores(folder: Path) -> list[Scores]:
    return [_read(path) for path in sorted((folder / SCORES_FOLDER).glob("[!.]*-????????.json"))]


def _read(path: Path) -> Scores:
    stored = read_json(path)
    try:
        if stored.pop("format_version") <= _FORMAT_VERSION:
            rows = [Row(**row) for row in stored["rows"]]
            scores = Scores(**{**stored, "cost": Cost(**stored["cost"]), "rows": rows})
            numbers = [n for row in rows for n in (row.truth, row.patient, *row.metrics.values())]
            if not all(map(math.isfinite, [scores.cost.milliseconds, *numbers])):
                raise ValueError("a number is missing")
            return scores
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{path}: it is damaged ({error!r}). Delete it, and run evaluate again."
        ) from error
    raise InputError(f"{path}: a newer tfmedseg wrote it. Upgrade tfmedseg.")


def _rows(result: Any, finder: CaseFinder) -> Iterator[tuple[Example, Row]]:
    if isinstance(result, Evaluation):
        for score in result.scores:
            case, truth = finder[score.case], score.counts.hit + score.counts.missed
            rest = case.example.group, score.outcome, score.metrics or {}
            yield case.example, Row(case.key, score.class_name, truth, *rest)
    else:
        for row in result.rows:
            case, lesions = finder[row["case"]], row["lesions"]
            if lesions:
                outcome, metrics = "found" if row["found"] else "missed", {"f1": row["f1"]}
            else:
                outcome, metrics = "false alarm" if row["false_alarms"] else "clear", {}
            yield case.example, Row(case.key, "", lesions, case.example.group, outcome, metrics)
