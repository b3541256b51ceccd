"""Decides, once for a whole data set, which class each box belongs to."""

from collections.abc import Mapping
from dataclasses import replace

from tfmedseg.data import names
from tfmedseg.data.case import Findings
from tfmedseg.data.labels import UNNAMED_CLASSES
from tfmedseg.data.mask_values import MAX_CLASSES
from tfmedseg.data.settings import DataSettings
from tfmedseg.errors import InputError
from tfmedseg.io import Source
from tfmedseg.io.boxes import Boxes

Found = dict[Source, Boxes]
_REMEDY = "Map the file's classes with --mask-values, e.g. benign=1,malignant=1,other=0"


def with_classes(
    found: Found, settings: DataSettings, findings: Findings
) -> tuple[Found, tuple[str, ...]]:
    """The boxes under their final names, and all the names, background first."""
    given = tuple(settings.class_names or ())
    written = {mark.class_name or "" for boxes in found.values() for mark in boxes.marks}
    if not written:
        return found, given or UNNAMED_CLASSES
    path = next(iter(found.values())).path
    renamed = _renamed(written, settings.mask_values or {}, given)
    if dropped := sorted(written - renamed.keys()):
        findings.notes.append(f"Boxes of {names.listing(dropped)} count as background.")
    used = sorted(set(renamed.values()))
    if len(used) < 2 and (len(given) == 2 or (not given and set(used) <= {"", "0", "1"})):
        # One class: what the file calls it does not matter.
        class_names = given or UNNAMED_CLASSES
        renamed = dict.fromkeys(renamed, class_names[1])
    else:
        class_names = given or ("background", *used)
        if class_names[0] in used or len(class_names) > MAX_CLASSES:
            raise InputError(
                f"{path}: a box's class is {class_names[0]}, or there are over {MAX_CLASSES - 1} "
                f"classes. {_REMEDY}."
            )
        if unknown := sorted(name or "boxes without a class" for name in {*used} - {*class_names}):
            raise InputError(f"{path}: class_names lacks {names.listing(unknown)}. {_REMEDY}.")
    return {source: _relabelled(boxes, renamed) for source, boxes in found.items()}, class_names


def _renamed(
    written: set[str], mask_values: Mapping[object, int | str], given: tuple[str, ...]
) -> dict[str, str]:
    """Without the classes that are mapped to the background."""
    targets = {str(key).casefold(): str(to) for key, to in mask_values.items()}
    by_number = {str(index): name for index, name in enumerate(given) if str(index) not in given}
    background = {given[0]} if given else {"0", "background"}
    renamed = {}
    for name in written:
        target = targets.get(name.casefold(), targets.get("*"))
        if target is None:
            renamed[name] = name
        elif (target := by_number.get(target, target)) not in background:
            renamed[name] = target
    return renamed


def _relabelled(boxes: Boxes, renamed: Mapping[str, str]) -> Boxes:
    marks = [
        mark._replace(class_name=name)
        for mark in boxes.marks
        if (name := renamed.get(mark.class_name or ""))
    ]
    return replace(boxes, marks=marks)
