"""`train`: checks the call and the data, and only then loads TensorFlow."""

import hashlib
import json
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfmedseg.data import Augmentation, Dataset, load_dataset
from tfmedseg.errors import InputError, UsageError
from tfmedseg.io.discover import Location
from tfmedseg.model_folder import INFO_FILE, ModelInfo, locate, preset_names, read_info
from tfmedseg.models.registry import require_architecture
from tfmedseg.training.progress import progress_bar
from tfmedseg.training.recipes import Recipe, whole_image_recipe
from tfmedseg.training.run_folder import Plan, claim, read_plan, require_usable
from tfmedseg.training.tasks import default_model, task_of

_FINE_TUNING_RATE = 5e-4


def train(
    data: Dataset | Location | Sequence[Location] | Callable[[], Dataset],
    out: Location,
    *,
    model: str | None = None,
    options: Mapping[str, Any] | None = None,
    recipe: Recipe | str | None = None,
    start_from: Location | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    resume: bool = False,
    progress: bool = True,
    own_process: bool = False,
    on_epoch: Callable[[dict[str, float]], None] | None = None,
    **changes: Any,
) -> Any:
    """Trains a model into the new folder `out`, and gives its `Segmenter`.

    >>> segmenter = train("BUSI/", "runs/first", minutes=5)

    Args:
        data: A `Dataset`, or one or more data folders.
        model: An architecture's name; by default one that suits the data.
        options: The architecture's own arguments, such as `{"encoder": "resnet34"}`.
        recipe: "default", "paper", or a `Recipe`.
        start_from: A preset or model folder to fine-tune, also to other classes.
        minutes: Fits the schedule to this time instead of to a number of epochs.
        seed: For the weights and the augmentation. It leaves the split alone.
        resume: Continues the run in `out`, or starts it if it had not begun.
        own_process: Nothing else will use TensorFlow here, so oneDNN may be turned on. On AVX2
            it trains a fifth faster, but takes seconds for a batch of one.
        on_epoch: Called with each epoch's row of the log.
        changes: Fields of the recipe, such as `epochs=30`, or keys within them, such as
            `**{"loss_options.boundary_weight": 0}`.
    """
    started, folder = time.monotonic(), Path(out)
    changes = {name: value for name, value in changes.items() if value is not None}
    if minutes is not None and ("epochs" in changes or not 0 < minutes < math.inf):
        raise UsageError("Give either minutes (above 0) or epochs, not both.")
    if seed is not None and not 0 <= seed < 2**32:
        raise UsageError(f"The seed must lie between 0 and {2**32 - 1}.")
    require_usable(folder, resume)
    if start_from and str(start_from) not in preset_names():
        start_from = locate(start_from).resolve()
    asked = {
        "model": model,
        "options": dict(options) if options else None,
        "recipe": recipe.to_dict() if isinstance(recipe, Recipe) else recipe,
        "start_from": start_from and str(start_from),
        "minutes": minutes,
        "seed": seed,
        **changes,
    }
    asked = {name: value for name, value in asked.items() if value is not None}
    parent = check_call(asked, recipe, changes)

    data = data if isinstance(data, Dataset) else data() if callable(data) else load_dataset(data)
    data = _trainable(data)
    plan = plan_run(asked, recipe, changes, parent, data)
    with claim(folder, resume):
        plan = _continued(folder, plan)
        if not (folder / INFO_FILE).exists():
            if own_process and not _has_batch_of_one(plan.recipe, data):
                os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
            with progress_bar(_headline(plan, data, parent), progress) as report:
                from tfmedseg.training.fitting import fit

                fit(folder, plan, data, started, report, on_epoch)
    return task_of(plan.model).open(folder)


def check_call(
    asked: dict[str, Any], recipe: Recipe | str | None, changes: dict[str, Any]
) -> ModelInfo | None:
    """Refuses what it can before the data is read. Gives the model to fine-tune, if any."""
    if not isinstance(recipe, Recipe) and recipe not in (None, "default", "paper"):
        raise UsageError(f"Unknown recipe {recipe!r}. Choose default or paper.")
    Recipe().changed(changes, 3, Augmentation())
    if "start_from" not in asked:
        if "model" in asked:
            require_architecture(asked["model"])
        return None
    parent = read_info(locate(asked["start_from"]))
    if "options" in asked or asked.get("model", parent.architecture) != parent.architecture:
        raise UsageError("--from keeps its model's architecture. Leave out --model and --option.")
    return parent


def plan_run(
    asked: dict[str, Any],
    recipe: Recipe | str | None,
    changes: dict[str, Any],
    parent: ModelInfo | None,
    data: Dataset,
) -> Plan:
    model = parent.architecture if parent else asked.get("model") or default_model(data)
    task, options = task_of(model), asked.get("options", {})
    chosen = recipe if isinstance(recipe, Recipe) else task.recipe(recipe or "default", model, data)
    patches = changes.get("patches", bool(parent.preprocessing.tiling) if parent else None)
    if patches is False and chosen.patches and recipe in (None, "default"):
        chosen = whole_image_recipe(model, data)
    if parent:
        options = parent.training.get("options", {})
        chosen = _inherited(chosen, parent) if recipe in (None, "default") else chosen
    elif "model" not in asked:
        options = {**task.default_options(model, data), **options}
    if (patches or options.get("presence_gate")) and recipe in (None, "default"):
        chosen = replace(chosen, least_presence=0.0)
    usual = data.augmentation(bool(changes.get("patches", chosen.patches)))
    chosen = task.fitted(
        chosen.changed(changes, 2 + data.fingerprint.is_volume, usual), model, data
    )
    minutes, seed = asked.get("minutes"), asked.get("seed", 0)
    chosen = replace(chosen, epochs=None) if minutes else chosen
    as_stored = json.loads(json.dumps(asked, default=vars))
    start_from = asked.get("start_from")
    return Plan(model, options, chosen, minutes, seed, start_from, as_stored, _digest(data))


def _inherited(recipe: Recipe, parent: ModelInfo) -> Recipe:
    """Fine-tuning sees scans as the parent did."""
    steps = parent.preprocessing
    size = tuple(parent.training.get("recipe", {}).get("size") or steps.size)
    return replace(
        recipe,
        size=size,
        patches=bool(steps.tiling),
        spacing=steps.spacing,
        learning_rate=_FINE_TUNING_RATE,
    )


def _trainable(data: Dataset) -> Dataset:
    """Leaves out copies of held-out images, which even official splits contain."""
    rank = {"train": 0, "val": 1, "test": 2}
    furthest: dict[str, int] = {}
    for example in data.examples:
        digest = example.facts.digest
        furthest[digest] = max(furthest.get(digest, 0), rank[example.split])
    kept = [e for e in data.examples if rank[e.split] == furthest[e.facts.digest]]
    data = Dataset(kept, data.class_names, data.notes)
    data.train.require_images()
    data.val.require_images()
    if not any(example.classes for example in data.train):
        raise InputError(
            f"{data.roots[0]}: every training mask is empty. Check the masks with tfmedseg inspect."
        )
    return data


def _has_batch_of_one(recipe: Recipe, data: Dataset) -> bool:
    each = data.fingerprint.patches_a_case(recipe.size or ()) if recipe.patches else 1
    return 1 in (
        recipe.batch_size,
        len(data.train) * each,
        len(data.val) * each % recipe.batch_size,
    )


def _digest(data: Dataset) -> str:
    cases = sorted(f"{e.facts.digest} {e.split} {sorted(e.classes)}" for e in data.examples)
    return hashlib.sha256(json.dumps([cases, data.class_names]).encode()).hexdigest()[:16]


def _continued(folder: Path, plan: Plan) -> Plan:
    stored = read_plan(folder)
    if stored is None:
        return plan
    if stored.data_digest != plan.data_digest:
        raise InputError(
            f"{folder}: this run began on other images, classes or splits. Give the same data "
            "and data options, or start a new run."
        )
    effective = json.loads(json.dumps({**vars(stored), **vars(stored.recipe)}, default=vars))
    if isinstance(stored.asked.get("recipe"), dict):  # It may lack the fields of later versions.
        stored.asked["recipe"] = json.loads(
            json.dumps(Recipe.from_dict(stored.asked["recipe"]).to_dict())
        )
    for name, value in plan.asked.items():
        if value not in (stored.asked.get(name), effective.get(name)):
            raise UsageError(
                f"{folder}: this run began with another {name} than {value}. Leave that out, or "
                "go on from it in a new run with --from."
            )
    return stored


def _headline(plan: Plan, data: Dataset, parent: ModelInfo | None) -> str:
    size = " x ".join(map(str, plan.recipe.size or ()))
    length = f"{plan.minutes:g} minutes" if plan.minutes else f"{plan.recipe.epochs} epochs"
    normal = len(data.train) - len(data.train.with_lesions())
    head = ""
    if plan.recipe.least_presence:
        head = f" The {normal} normal ones teach only whether there is a lesion."
    elif parent and parent.has_presence_head:
        head = f" With {normal} normal ones and no presence head, it will mark most normal scans."
    return (
        f"Training {plan.model} {'on patches of' if plan.recipe.patches else 'at'} {size} for "
        f"{length} on {len(data.train)} {'volumes' if data.fingerprint.is_volume else 'images'} "
        f"({len(data.val)} val, {len(data.test)} test).{head}"
    )
