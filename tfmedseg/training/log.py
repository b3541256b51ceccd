"""The record of a run's epochs, as a table and as a picture."""

from collections.abc import Sequence
from pathlib import Path

from tfmedseg.io.atomic import atomic_file, write_bytes
from tfmedseg.io.tables import encode_rows
from tfmedseg.model_folder import LOG_FILE

CURVES_FILE = "curves.png"


def write_log(folder: Path, history: Sequence[dict[str, float]]) -> None:
    write_bytes(folder / LOG_FILE, encode_rows([history[0], *(row.values() for row in history)]))


def draw_curves(folder: Path, history: Sequence[dict[str, float]], best_epoch: int) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 3.5), layout="constrained")
    epochs = [row["epoch"] for row in history]
    names = [name for name in history[0] if f"val_{name}" in history[0]]
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        axes.plot(epochs, [row[name] for row in history], ".-", label="train (augmented)")
        axes.plot(epochs, [row[f"val_{name}"] for row in history], ".-", label="val")
        axes.axvline(best_epoch, color="grey", linestyle=":", label="kept")
        axes.set(xlabel="Epoch", title=name.capitalize())
        axes.legend()
    with atomic_file(folder / CURVES_FILE) as file:
        figure.savefig(file, format="png")
