"""Prints a detector's scores."""

from typing import TYPE_CHECKING

from tfmedseg.cli.output import print_table, say

if TYPE_CHECKING:
    from tfmedseg.evaluation.detection import DetectionEvaluation


def print_detection(result: "DetectionEvaluation") -> None:
    from tfmedseg.evaluation.detection_tables import main_figures, number, with_interval

    summary = result.summary()
    say(f"Scored {result.scored}.")
    print_table(["", "Value (95% interval)"], main_figures(summary).items())
    if summary["lesions"]:
        froc = (
            [row["false_alarms_per_image"], *map(with_interval, (row["iou"], row["centre"]))]
            for row in summary["froc"]
        )
        print_table(["False alarms an image", "Found, by IoU 0.5", "Found, by centre"], froc)
    names = ("threshold", "precision", "recall", "false_alarms_per_image")
    sweep = ([number(row[name], 2) for name in names] for row in summary["sweep"])
    print_table(["Threshold", "Precision", "Recall", "False alarms an image"], sweep)
