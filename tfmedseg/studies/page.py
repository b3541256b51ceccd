"""The page for a comparison."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from tfmedseg.evaluation.lookup import CaseFinder
from tfmedseg.inference import Segmenter
from tfmedseg.report.gallery import gallery, ranked
from tfmedseg.report.html import tag, write_page
from tfmedseg.report.pages import figures, model_predictor, summary
from tfmedseg.studies.comparison import SHARES, Comparison


def write_comparison(path: Path, result: Comparison, runtime: str) -> None:
    scores = {own.name: own.values.mean(axis=0).tolist() for own in result.variants}
    parts = [
        *summary(result.tables(), result.notes),
        *figures({result.title: scores}, {own.name: own.runs for own in result.variants}),
        *_cases(result, runtime),
    ]
    write_page(path, f"Comparison by {result.title}", parts)


def _cases(result: Comparison, runtime: str) -> Iterator[Element]:
    if result.data is None:
        yield tag("p", "With --data, this page also shows the worst, median and best cases.")
        return
    finder = CaseFinder(result.data)
    means = np.mean([own.values.mean(axis=0) for own in result.variants], axis=0)
    order = np.argsort(means if result.metric in SHARES else -means)
    shown = [(finder[result.cases[i]], f"mean {result.title} {means[i]:.3f}") for i in order]
    predictors = {
        own.name: model_predictor(Segmenter.load(own.runs[0], runtime), result.data)
        for own in result.variants
    }
    yield tag("p", "Cases are ranked over all variants, and drawn from each one's first run.")
    yield from gallery(ranked(shown), predictors)
