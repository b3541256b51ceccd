"""Deals cases into stratified folds, so that no patient or image is in two."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfmedseg.data import Dataset, Example
from tfmedseg.data.names import folder_of
from tfmedseg.data.patients import find_patients
from tfmedseg.data.repeats import find_repeats
from tfmedseg.data.splitting import assign_splits, link_groups
from tfmedseg.errors import InputError, UsageError
from tfmedseg.models.registry import ARCHITECTURES
from tfmedseg.training import launch
from tfmedseg.training.run_folder import Plan

_NOT_OF_RECIPES = "model options recipe start_from minutes seed progress own_process".split()


def without_test_cases(data: Dataset, also_drawn: bool) -> Dataset:
    """Leaves out the test split that the folder names, or any, and copies of its images."""
    held = {e.facts.digest for e in data.test if e.is_split_given or also_drawn}
    kept = [example for example in data.examples if example.facts.digest not in held]
    if not kept:
        raise InputError(f"{data.roots[0]}: every case is a test case. Give the training data.")
    return replace(data, examples=kept)


def draw_folds(data: Dataset, count: int) -> list[Dataset]:
    """Each has one fold as `test`, and draws `val` from the rest. Only the data decides them.

    The epoch is chosen on `val`, so choosing it on the fold itself would flatter the scores.
    """
    examples = data.examples
    groups = link_groups(len(examples), _related(examples))
    if len(set(groups)) < count + 2:
        raise InputError(
            f"{data.roots[0]}: its {len(set(groups))} patients are too few for {count} folds and "
            "their validation. Use fewer folds, or tell patients apart with --patient-pattern."
        )
    strata = [f"{e.root.resolve().name} {sorted(e.classes)}" for e in examples]
    homes = _deal(examples, groups, strata, count)
    digests, wanted = [e.facts.digest for e in examples], [("train", "val")] * len(examples)
    folds = []
    for fold in range(count):
        given = ["test" if home == fold else None for home in homes]
        splits = assign_splits(given, groups, strata, digests, wanted, seed=fold)
        placed = [
            replace(example, split=split, group=group, is_split_given=True)
            for example, split, group in zip(examples, splits, groups, strict=True)
        ]
        folds.append(replace(data, examples=placed))
    return folds


def given(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `train`'s arguments that were set."""
    paths = {name: str(value) for name, value in settings.items() if isinstance(value, Path)}
    return {name: value for name, value in settings.items() if value not in (None, {})} | paths


def checked_plan(settings: dict[str, Any], data: Dataset) -> Plan:
    """What `train` would do, or its refusal."""
    if {"minutes", "epochs"} <= settings.keys():
        raise UsageError("Give either minutes or epochs, not both.")
    recipe = settings.get("recipe")
    changes = {name: value for name, value in settings.items() if name not in _NOT_OF_RECIPES}
    parent = launch.check_call(settings, recipe, changes)
    plan = launch.plan_run(settings, recipe, changes, parent, data)
    if plan.model in ARCHITECTURES and ARCHITECTURES[plan.model].task == "registration":
        raise UsageError(f"{plan.model} registers volumes; this is for segmenters and detectors.")
    return plan


def _related(examples: Sequence[Example]) -> Iterator[tuple[int, int]]:
    """Folds cut across a given split, whose groups know no repeats and stop at its borders."""
    yield from find_repeats([example.facts for example in examples])
    first: dict[object, int] = {}
    by_root = defaultdict(list)
    for index, example in enumerate(examples):
        yield first.setdefault(example.group, index), index
        by_root[example.root].append(index)
    for indices in by_root.values():
        own = [examples[index] for index in indices]
        for kind in find_patients([e.case for e in own], [e.facts for e in own]):
            for index, patient in zip(indices, kind.ids, strict=True):
                if patient:
                    yield first.setdefault((kind.origin, patient), index), index


def _deal(
    examples: Sequence[Example], groups: Sequence[int], strata: Sequence[str], count: int
) -> list[int]:
    """Largest first, each group goes to the fold that has the least of its strata."""
    members = defaultdict(list)
    for index, group in enumerate(groups):
        members[group].append(index)

    def order(indices: list[int]) -> tuple[int, str, str, str]:
        first = min(indices, key=lambda index: examples[index].facts.digest)
        # Lone images go round folder by folder, which spreads benign and malignant evenly.
        category = folder_of(examples[first].name) if len(indices) == 1 else ""
        mark = hashlib.sha256(examples[first].facts.digest.encode()).hexdigest()
        return -len(indices), strata[first], category, mark

    _, kinds = np.unique(strata, return_inverse=True)
    held = np.zeros((count, kinds.max() + 1), int)
    homes = np.zeros(len(examples), int)
    for indices in sorted(members.values(), key=order):
        own = np.bincount(kinds[indices], minlength=held.shape[1])
        homes[indices] = fold = np.lexsort([held.sum(axis=1), held @ own])[0]
        held[fold] += own
    return list(homes.tolist())
