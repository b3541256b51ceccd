"""What `compare` gives, and its tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tfmedseg.data import Dataset
from tfmedseg.evaluation.measures import OVERLAP_METRICS
from tfmedseg.io.tables import encode_rows
from tfmedseg.report.tables import Table, figure, metric_title

# These lie between 0 and 1, and more is better. For the other metrics less is.
SHARES = (*OVERLAP_METRICS, "f1")


@dataclass(frozen=True)
class Variant:
    """Runs that differ only by seed. Each figure is over all of them.

    Attributes:
        differs_by: Its settings, where they are not the first variant's.
        low, high: The 95% interval of `mean`, over patients and seeds.
        headline: As `evaluate` gives it: Dice, or a detector's mAP50.
        values: The metric, with a row for each seed and a column for each case.
    """

    name: str
    runs: list[Path]
    differs_by: str
    mean: float
    low: float
    high: float
    headline: float
    missed: float
    false_alarms: float
    without_lesion: int
    parameters: int | None
    milliseconds: float
    values: np.ndarray = field(repr=False)

    def row(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name not in ("runs", "values")}
        return {**own, "frames_a_second": 1000 / self.milliseconds, "seeds": len(self.runs)}


@dataclass(frozen=True)
class Contrast:
    """`name` minus `versus`. Only the interval and the t-test cover seeds as well as patients.

    Attributes:
        holm: Each of the three p-values, corrected for the number of contrasts.
    """

    name: str
    versus: str
    difference: float
    low: float
    high: float
    t_test_p: float
    wilcoxon_p: float
    mann_whitney_p: float
    cohens_d: float
    cohens_dz: float
    holm: dict[str, float] = field(default_factory=dict)

    def row(self) -> dict[str, Any]:
        own = {**vars(self), **{f"{name}_holm": p for name, p in self.holm.items()}}
        endless = [name for name in ("cohens_d", "cohens_dz") if not math.isfinite(own[name])]
        return {name: v for name, v in own.items() if name != "holm"} | dict.fromkeys(endless)


@dataclass(frozen=True)
class Comparison:
    """Variants on the same cases, and the differences between them.

    Attributes:
        cases: The digests of those that hold a lesion.
        data: Where `compare` was given it.
    """

    scored: str
    metric: str
    class_name: str | None
    unit: str
    cases: Sequence[str] = field(repr=False)
    patients: int
    variants: Sequence[Variant]
    contrasts: Sequence[Contrast]
    notes: Sequence[str]
    data: Dataset | None = field(default=None, repr=False)

    @property
    def title(self) -> str:
        of_class = f" of {self.class_name}" if self.class_name else ""
        return metric_title(self.metric, self.unit) + of_class

    def tables(self) -> list[Table]:
        caption = f"Scored {self.scored}: {len(self.cases)} cases of {self.patients} patients."
        tables = [Table.of(caption, [self._variant_cells(own) for own in self.variants])]
        covered = (
            "The interval and the t-test cover patients and seeds; the rest cover patients only."
            if all(len(own.runs) > 1 for own in self.variants)
            else "Training noise is not covered where a variant has one seed."
        )
        caption = f"Differences in {self.title}; p is corrected by Holm's method. {covered}"
        if self.contrasts:
            tables.append(Table.of(caption, [self._contrast_cells(own) for own in self.contrasts]))
        return tables

    def to_dict(self) -> dict[str, Any]:
        names = ("scored", "metric", "class_name", "unit", "patients", "notes")
        variants = [
            {**own.row(), "runs": list(map(str, own.runs)), "by_seed": own.values.mean(1).tolist()}
            for own in self.variants
        ]
        return {
            **{name: getattr(self, name) for name in names},
            "cases": len(self.cases),
            "variants": variants,
            "contrasts": [own.row() for own in self.contrasts],
        }

    def markdown(self) -> str:
        return "\n".join(table.markdown() for table in self.tables())

    def latex(self) -> str:
        return "\n".join(table.latex() for table in self.tables())

    def csv(self) -> str:
        """A row for each variant, then one for each contrast."""
        rows = [own.row() for own in self.variants] + [own.row() for own in self.contrasts]
        headings = list(dict.fromkeys(["name", "versus", *(name for r in rows for name in r)]))
        return encode_rows([headings, *(map(row.get, headings) for row in rows)]).decode()

    def save_report(self, path: str | PathLike[str], runtime: str = "auto") -> None:
        """Writes one self-contained page. It shows cases only where `compare` had the data."""
        from tfmedseg.studies.page import write_comparison

        write_comparison(Path(path), self, runtime)

    def _variant_cells(self, own: Variant) -> dict[str, str]:
        return {
            "Variant": own.name,
            "Seeds": str(len(own.runs)),
            self.title: self._figure(own.mean),
            "95% interval": f"{self._figure(own.low)} to {self._figure(own.high)}",
            "mAP50": f"{own.headline:.3f}" if self.metric == "f1" else "",
            "Missed": f"{round(own.missed, 1):g}",
            "False alarms": f"{round(own.false_alarms, 1):g} of {own.without_lesion}",
            "Parameters": f"{own.parameters / 1e6:.3g} M" if own.parameters else "",
            "Latency (ms)": f"{own.milliseconds:.1f}",
            "Frames/s": f"{1000 / own.milliseconds:.1f}",
            "Differs by": own.differs_by,
        }

    def _contrast_cells(self, own: Contrast) -> dict[str, str]:
        tests = zip(("t-test p", "Wilcoxon p", "Mann-Whitney p"), own.holm.values(), strict=True)
        return {
            "Variant": own.name,
            "Versus": own.versus,
            "Difference": self._figure(own.difference, "+"),
            "95% interval": f"{self._figure(own.low, '+')} to {self._figure(own.high, '+')}",
            **{test: "<0.001" if p < 0.001 else f"{p:.3f}" for test, p in tests},
            "Cohen's d": f"{own.cohens_d:+.2f}",
        }

    def _figure(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}.3f}" if self.metric in SHARES else figure(value, sign)
