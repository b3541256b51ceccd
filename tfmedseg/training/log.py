"""The record of a run's epochs, as a table and as a picture."""

from collections.abc import Sequence
from pathlib import Path

from tfmedseg.io.atomic import atomic_file, write_bytes
from tfmedseg.io.tables import encode_rows

LOG_FILE = "log.csv"
CURVES_FILE = "curves.png"


def write_log(folder: Path, history: Sequence[dict[str, float]]) -> None:
    write_bytes(folder / LOG_FILE, encode_rows([history[0], *(row.values() for row in history)]))


def draw_curves(folder: Path, history: Sequence[dict[str, float]], best_epoch: int) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 3.5), layout="constrained")
    epochs = [row["epoch"] for row in history]
    for axes, name in zip(figure.subplots(1, 2), ("loss", "dice"), strict=True):
        axes.plot(epochs, [row[name] for row in history], ".-", label="train (augmented)")
        axes.plot(epochs, [row[f"val_{name}"] for row in history], ".-", label="val")
        axes.axvline(best_epoch, color="grey", linestyle=":", label="kept")
        axes.set(xlabel="Epoch", title=name.capitalize())
        axes.legend()
    with atomic_file(folder / CURVES_FILE) as file:
        figure.savefig(file, format="png")
