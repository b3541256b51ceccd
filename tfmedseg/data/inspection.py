"""Describes a data folder and lists all of its problems."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

from tfmedseg.data.case import Findings
from tfmedseg.data.dataset import Dataset
from tfmedseg.data.loading import assemble
from tfmedseg.data.placing import crossing_repeats
from tfmedseg.data.repeats import find_repeats
from tfmedseg.data.splitting import link_groups
from tfmedseg.io.discover import Location
from tfmedseg.io.masks import describe_value


def inspect_dataset(folder: Location, **settings: Any) -> dict[str, Any]:
    """Counts, sizes, classes, notes and problems, ready for JSON."""
    findings = Findings()
    data = assemble([Path(folder)], settings, 0, findings, fail_fast=False)
    description = _describe(data, findings) if data else {"cases": 0, "notes": findings.notes}
    return {**description, "problems": findings.problems}


def _describe(data: Dataset, findings: Findings) -> dict[str, Any]:
    examples = data.examples
    facts = [example.facts for example in examples]
    shapes = sorted((fact.shape for fact in facts), key=math.prod)
    label_map = examples[0].label_map
    values = {v for fact in facts for mask in fact.masks for v in mask.seen(label_map.by_colour)}
    holding = Counter(index for example in examples for index in example.classes)
    notes, pairs = list(data.notes), findings.repeats
    if pairs is None:
        pairs = find_repeats(facts)
        notes += crossing_repeats(examples, pairs)
    return {
        "cases": len(examples),
        "splits": {
            split.name: {
                "cases": len(split),
                "groups": len({example.group for example in split}),
                "empty": sum(not example.classes for example in split),
            }
            for split in (data.train, data.val, data.test)
        },
        "kinds": dict(Counter(fact.kind for fact in facts)),
        "channels": data.channels,
        "sequences": data.fingerprint.sequences,
        "sizes": {"smallest": shapes[0], "median": shapes[len(shapes) // 2], "largest": shapes[-1]},
        "pixel_size_mm": data.fingerprint.median_spacing,
        "classes": [
            {
                "name": name,
                "cases": holding[index] if index else len(examples),
                "values": [
                    describe_value(value)
                    for value in sorted(values)
                    if label_map.class_of(value, name) == index
                ],
            }
            for index, name in enumerate(data.class_names)
        ],
        "repeated_images": len(facts) - len(set(link_groups(len(facts), pairs))),
        "notes": notes,
    }
