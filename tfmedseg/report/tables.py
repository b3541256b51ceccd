"""One table of text, for a terminal, a page, Markdown or LaTeX. Names stay text in each."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_TITLES = {
    "dice": "Dice",
    "iou": "IoU",
    "hd": "HD ({unit})",
    "hd95": "HD95 ({unit})",
    "asd": "Average surface distance ({unit})",
    "volume_difference": "Volume difference ({volume_unit})",
    "relative_volume_difference": "Volume difference / truth",
    "f1": "F1",
}
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # In braces, since after a line's end these would be read as its options.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


class Table(NamedTuple):
    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, caption: str, rows: Sequence[Mapping[str, str]]) -> "Table":
        """Leaves out the columns that are empty."""
        headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
        return cls(caption, headings, [[row[heading] for heading in headings] for row in rows])

    def markdown(self) -> str:
        heading, *rows = (" | ".join(map(_markdown, row)) for row in (self.headings, *self.rows))
        rule = " | ".join(["---"] * len(self.headings))
        lines = "".join(f"| {line} |\n" for line in (heading, rule, *rows))
        return f"{_markdown(self.caption)}\n\n{lines}"

    def latex(self) -> str:
        """Needs the booktabs package."""
        heading, *rows = (
            " & ".join(map(_latex, row)) + r" \\" for row in (self.headings, *self.rows)
        )
        lines = [
            r"\begin{table}",
            rf"\caption{{{_latex(self.caption)}}}",
            rf"\begin{{tabular}}{{{'l' * len(self.headings)}}}",
            *(r"\toprule", heading, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def metric_title(metric: str, unit: str, volume_unit: str = "mm² or ml") -> str:
    title = _TITLES.get(metric, metric.capitalize())
    return title.format(unit=unit, volume_unit="px" if unit == "px" else volume_unit)


def class_table(name: str, scores: Mapping[str, Any], unit: str, volume_unit: str) -> Table:
    """Of one entry of `Evaluation.classes`."""
    pooled = {metric: f"{value:.3f}" for metric, value in scores["pooled"].items()}
    rows = [
        [
            metric_title(metric, unit, volume_unit),
            figure(own["mean"]),
            f"{figure(own['low'])} to {figure(own['high'])}",
            pooled.get(metric, ""),
        ]
        for metric, own in scores["metrics"].items()
    ]
    if rows:
        rows.append(["IoU averaged with background", "", "", pooled["iou_with_background"]])
    caption = (
        f"{name}: in {scores['with_lesion']} cases, missed in {scores['missed']}. "
        f"False alarms: {scores['false_alarms']} of {scores['without_lesion']} cases without it"
    )
    return Table(caption, ["", "Mean over cases", "95% interval", "Pooled over pixels"], rows)


def figure(value: float, sign: str = "") -> str:
    """Distances between nuclei are thousandths of a millimetre."""
    return format(value, sign + (".3g" if 0 < abs(value) < 0.01 else ".3f"))


def one_line(text: str) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in text)


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&!#~$]|\b_|_\b)", r"\\\1", one_line(text))


def _latex(text: str) -> str:
    return one_line(text).translate(str.maketrans(_LATEX))
