"""A detector's scores as rows of text, for the terminal and the model card."""

from collections.abc import Iterator, Mapping
from typing import Any


def main_figures(summary: Mapping[str, Any]) -> dict[str, str]:
    figures = {"Images": str(summary["cases"]), "Lesions": str(summary["lesions"])}
    if summary["lesions"]:
        at_one = next(row for row in summary["froc"] if row["false_alarms_per_image"] == 1)
        figures |= {
            "mAP50": with_interval(summary["map50"]),
            "mAP50-95": number(summary["map50_95"]),
            "Found at 1 false alarm an image, by IoU 0.5": with_interval(at_one["iou"]),
            "The same, by centre in the true box": with_interval(at_one["centre"]),
        }
    figures |= {
        "Threshold": number(summary["threshold"]),
        "Precision at it": number(summary["precision"]),
        "Recall at it": number(summary["recall"]),
        "False alarms an image at it": number(summary["false_alarms_per_image"]),
    }
    if normal := summary["normal_images"]:
        figures["Normal images marked"] = f"{summary['normal_images_marked']} of {normal}"
    for index, own in enumerate(summary.get("outlines", {}).values(), 1):
        of_class = f", class {index}" * (len(summary["outlines"]) > 1)
        if metrics := own["metrics"]:
            figures[f"Dice, misses included{of_class}"] = with_interval(metrics["dice"])
            figures[f"HD95 in {summary['unit']}{of_class}"] = with_interval(metrics["hd95"], 1)
    return figures


def score_table(scores: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """Markdown, with a column for each summary."""
    columns = [main_figures(summary) for summary in scores.values()]
    yield "| " + " | ".join(["", *scores]) + " |"
    yield "|---" * (len(scores) + 1) + "|"
    for name in dict.fromkeys(name for column in columns for name in column):
        yield "| " + " | ".join([name, *(column.get(name, "") for column in columns)]) + " |"


def with_interval(estimate: Mapping[str, float], digits: int = 3) -> str:
    mean, low, high = (number(estimate[name], digits) for name in ("mean", "low", "high"))
    return f"{mean} ({low} to {high})"


def number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"
