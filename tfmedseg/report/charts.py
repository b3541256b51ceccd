"""Score distributions and training curves."""

import warnings
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from tfmedseg.io.tables import read_table
from tfmedseg.model_folder import LOG_FILE
from tfmedseg.report.html import image
from tfmedseg.report.tables import one_line

# Names are no formulas, and the browser's fonts know more scripts than Matplotlib's.
_PLAIN_TEXT: Any = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}
_CURVES = {
    "loss": "Training loss",
    "val_loss": "Validation loss",
    "val_dice": "Validation Dice",
    "val_ap50": "Validation AP50",
}
_LONGEST_LABEL = 40


@matplotlib.rc_context(_PLAIN_TEXT)
def distributions(scores: Mapping[str, Mapping[str, Sequence[float]]]) -> Element:
    """A panel for each metric, and in it a box and a dot for each case of each name."""
    names = list(next(iter(scores.values())))
    figure = Figure((11, 1 + 0.6 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(scores), sharey=True, squeeze=False)[0]
    jitter = np.random.default_rng(0)
    for axes, (title, by_name) in zip(panels, scores.items(), strict=True):
        for row, values in enumerate(by_name.values()):
            heights = row + jitter.uniform(-0.25, 0.25, len(values))
            axes.scatter(values, heights, 12, f"C{row}", alpha=0.5, lw=0, rasterized=True)
        axes.boxplot(
            list(by_name.values()),
            positions=range(len(names)),
            orientation="horizontal",
            widths=0.6,
            showfliers=False,
            manage_ticks=False,
            medianprops={"color": "black", "linewidth": 2},
        )
        axes.set(xlabel=one_line(title), ylim=(len(names) - 0.5, -0.5))
    panels[0].set_yticks(range(len(names)), list(map(_label, names)))
    return _as_image(figure, f"The distribution of {' and '.join(scores)} over cases")


@matplotlib.rc_context(_PLAIN_TEXT)
def training_curves(runs: Mapping[str, Sequence[Path]]) -> Element | None:
    """A colour for each name, and a line for each of its seeds and folds that has a log."""
    logs = [
        (f"C{index}", log)
        for index, folders in enumerate(runs.values())
        for folder in folders
        for path in (*folder.glob(LOG_FILE), *sorted(folder.glob(f"*/{LOG_FILE}")))
        if (log := _read_log(path))
    ]
    shown = [name for name in _CURVES if any(name in log for _, log in logs)]
    if not shown:
        return None
    figure = Figure((11, 3.2 + 0.25 * (len(runs) // 4)), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        for colour, log in logs:
            if name in log:
                axes.plot(log["epoch"], log[name], ".-", color=colour, lw=1, markersize=3)
        axes.set(xlabel="Epoch", title=_CURVES[name])
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    lines = [Line2D([], [], color=f"C{index}") for index in range(len(runs))]
    figure.legend(lines, list(map(_label, runs)), loc="outside lower center", ncols=4)
    return _as_image(figure, "Training curves")


def froc(curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Element:
    figure = Figure((5.5, 3.5), layout="constrained")
    axes = figure.subplots()
    for name, (false_alarms, found) in curves.items():
        axes.step(false_alarms, found, where="post", label=name)
    axes.set(xlabel="False alarms an image", ylabel="Lesions found", xlim=(0, 4), ylim=(0, 1.02))
    axes.legend(loc="lower right")
    return _as_image(figure, "FROC curves")


def _read_log(path: Path) -> dict[str, list[float]]:
    rows = read_table(path, {name: [name.replace("_", "")] for name in ("epoch", *_CURVES)})
    try:
        return {name: [float(row[name]) for row in rows] for name in rows[0]} if rows else {}
    except ValueError:
        return {}  # An edited log costs its curve, not the report.


def _label(name: str) -> str:
    return one_line(name if len(name) <= _LONGEST_LABEL else f"…{name[-_LONGEST_LABEL:]}")


def _as_image(figure: Figure, description: str) -> Element:
    content = BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content, format="svg", dpi=150, metadata={"Date": None})
    return image(content.getvalue(), "svg+xml", description)
