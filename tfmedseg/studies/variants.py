"""Pools the runs that differ only by seed, and names each pool."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmedseg.data import Augmentation
from tfmedseg.inference.ensemble import ensemble_info, fold_folder
from tfmedseg.model_folder import FOLDS_FILE, locate, read_info
from tfmedseg.training import Recipe
from tfmedseg.training.run_folder import read_plan


@dataclass(frozen=True)
class Run:
    """A preset, model folder or cross-validation; `settings` is all but the seed."""

    folder: Path
    settings: dict[str, Any]
    seed: int | None

    @classmethod
    def read(cls, model: str | os.PathLike[str]) -> "Run":
        has_folds = (Path(model) / FOLDS_FILE).is_file()
        folder = Path(model) if has_folds else locate(model)
        info = ensemble_info(folder) if has_folds else read_info(folder)
        plan, trained = read_plan(fold_folder(folder, 1) if has_folds else folder), info.training
        recipe = trained.get("recipe", {})
        # Without its plan, a timed run's budget is known only by the time that it took.
        spent = None if recipe.get("epochs") else round(trained.get("minutes", 0))
        settings = {
            "model": info.architecture,
            **_flat(trained.get("options", {})),
            **_flat(_completed(recipe)),
            "minutes": plan.minutes if plan else spent,
            "from": plan.start_from if plan else trained.get("started_from"),
            "folds": trained.get("folds"),
            "training data": info.fingerprint.get("digest", "")[:6],
        }
        return cls(folder, settings, trained.get("seed"))


def pool(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """In the order given. A repeated seed is no new draw, so it starts another pool."""
    pools: dict[tuple[int, int], list[Run]] = defaultdict(list)
    repeats: Counter[tuple[int, int | None]] = Counter()
    known = [run.folder if run.seed is None else run.settings for run in runs]
    for run, variant in zip(runs, map(known.index, known), strict=True):
        pools[variant, repeats[variant, run.seed]].append(run)
        repeats[variant, run.seed] += 1
    root = os.path.commonpath([run.folder.resolve().parent for run in runs])
    for spell in (lambda path: path.name, lambda path: path.relative_to(root).as_posix()):
        paths = [[spell(run.folder.resolve()) for run in own] for own in pools.values()]
        names = [_shared_name(own) for own in paths]
        if all(names) and len(set(names)) == len(names):
            return dict(zip(names, pools.values(), strict=True))
    return {", ".join(own): pooled for own, pooled in zip(paths, pools.values(), strict=True)}


def differences(run: Run, baseline: Run) -> str:
    """What `run` sets otherwise. Beside another architecture, its switches go unsaid."""
    names = {**baseline.settings, **run.settings}
    changed = [name for name in names if run.settings.get(name) != baseline.settings.get(name)]
    if "model" in changed:
        changed = [name for name in changed if name in run.settings and name in baseline.settings]
    return ", ".join(f"{name}={run.settings.get(name, 'default')}" for name in changed)


def _shared_name(names: Sequence[str]) -> str:
    """`full` for `full-seed1` and `full-seed2`."""
    if len(names) == 1:
        return names[0]
    stems = {re.sub(r"(?:^|[\W_]+)(?:seed|run|s)?[\W_]*\d+$|\d+$", "", name) for name in names}
    return min(stems) if len(stems) == 1 else ""


def _completed(recipe: dict[str, Any]) -> Any:
    """A field that is younger than the run counts as its default, as it does on resuming."""
    if changes := recipe.get("augmentation"):
        recipe = {**recipe, "augmentation": {**vars(Augmentation()), **changes}}
    return recipe and json.loads(json.dumps({**Recipe().to_dict(), **recipe}))


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        is_nested = isinstance(value, dict)
        flat |= _flat(value, f"{prefix}{name}.") if is_nested else {prefix + name: value}
    return flat
