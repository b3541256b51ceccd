"""The model card."""

import re
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from tfmedseg.io.scan import describe_shape
from tfmedseg.model_folder import ModelInfo
from tfmedseg.preprocessing import Preprocessing


def model_card(title: str, info: ModelInfo, about: str = "") -> str:
    """`about` is Markdown on the data, its terms and the model's limits."""
    steps = info.preprocessing
    trained = info.training
    lines = [
        f"# {_text(title)}",
        "",
        f"{info.description} For research, not diagnosis.".strip(),
        "",
        "| | |",
        "|---|---|",
        f"| Architecture | {_text(info.architecture)} |",
        f"| Classes | {', '.join(map(_text, info.class_names))} |",
        f"| Network input | {_input(steps)} |",
        f"| On a CPU | LiteRT, {info.precision} |",
    ]
    if trained:
        lines += [
            f"| Trained on | {info.fingerprint['cases']} cases of "
            f"{', '.join(map(_text, trained['data']))} |",
            f"| Training | {trained['epochs']} epochs in {trained['minutes']:.0f} minutes; "
            f"epoch {trained['best_epoch']} kept |",
        ]
    if info.scores:
        lines += ["", "## Scores", "", *_score_table_of(info.task)(info.scores)]
    unknown = "## Data\n\nIts terms are not recorded here. State them before you share the model."
    return "\n".join([*lines, "", about.strip() or unknown, ""])


def _input(steps: Preprocessing) -> str:
    channels = ", ".join(map(_text, steps.sequences)) or {1: "grey", 3: "RGB"}.get(steps.channels)
    parts = [describe_shape(steps.size), channels, f"standardised by {steps.normalisation}"]
    if steps.tiling:
        spacing = " x ".join(f"{step:.3g}" for step in steps.tiling.spacing or ())
        at = f"{spacing} mm" if spacing else "the file's own pixel size"
        parts.append(f"as a sliding window at {at}")
    return ", ".join(filter(None, parts))


def _score_table_of(task: str) -> Callable[[dict[str, Any]], Iterator[str]]:
    home = {"detection": "evaluation.detection_tables", "registration": "registration"}.get(task)
    return import_module(f"tfmedseg.{home}").score_table if home else _score_table


def _score_table(scores: dict[str, Any]) -> Iterator[str]:
    yield "Means over the cases that hold the class, at the truth's resolution, with 95% intervals."
    yield "Validation scores chose the epoch, and so run high."
    yield ""
    yield "| Cases | Class | Dice | IoU | HD95 | Missed | False alarms |"
    yield "|---|---|---|---|---|---|---|"
    for cases, summary in scores.items():
        for name, own in summary["classes"].items():
            means = [
                "{mean:{0}} ({low:{0}} to {high:{0}})".format(digits, **own["metrics"][metric])
                if own["metrics"]
                else "-"
                for metric, digits in (("dice", ".3f"), ("iou", ".3f"), ("hd95", ".3g"))
            ]
            yield (
                f"| {_text(cases)} | {_text(name)} | {' | '.join(means)} {summary['unit']} | "
                f"{own['missed']} of {own['with_lesion']} | "
                f"{own['false_alarms']} of {own['without_lesion']} |"
            )


def _text(name: str) -> str:
    """Keeps a user's name from acting as Markdown or HTML."""
    return re.sub(r"([\\`*\[\]<>|&!#~]|\b_|_\b)", r"\\\1", " ".join(name.split()))
