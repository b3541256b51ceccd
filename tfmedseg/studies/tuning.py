"""`tune`: Ray Tune's ASHA over a recipe's fields, on the training and validation splits."""

import math
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from tfmedseg.data import Dataset, load_dataset
from tfmedseg.errors import InputError, TfmedsegError, UsageError
from tfmedseg.evaluation import evaluate
from tfmedseg.io.discover import Location
from tfmedseg.io.tables import encode_rows, write_table
from tfmedseg.studies.cluster import RETRIES, Cluster, connect
from tfmedseg.studies.folds import checked_plan, given, without_test_cases
from tfmedseg.studies.ray_session import LOCAL, require_ray
from tfmedseg.studies.search_space import Space, checked_space, for_ray
from tfmedseg.training import train
from tfmedseg.training.run_folder import require_usable

TRIALS_FILE = "trials.csv"
_RAY_FOLDER = ".ray"
_NO_BANNER = {"RAY_AIR_NEW_OUTPUT": "0"}
_REDUCTION = 3
# Early on many trials score 0, and then the loss decides.
_TIE_BREAK = 1e-3
# ASHA would stop a trial at its limit, before the model is saved; so no trial may reach it.
_ENDLESS = 10**6


@dataclass(frozen=True)
class Trial:
    """One draw of the searched fields.

    Attributes:
        status: "finished", "stopped" by ASHA, or "failed" for the reason in `error`.
        score: Of a finished trial's model on the validation split: Dice, or mAP50.
    """

    folder: Path
    settings: dict[str, Any]
    status: str
    epochs: int
    score: float | None = None
    error: str = ""


@dataclass(frozen=True)
class Tuning:
    """`trials` holds the finished ones first, best first."""

    trials: list[Trial]

    @property
    def best(self) -> Trial:
        return self.trials[0]


def tune(
    data: Dataset | Location | Callable[[], Dataset],
    out: Location,
    space: Space | None = None,
    *,
    trials: int = 16,
    ray: str | None = None,
    on_trial: Callable[[Trial], None] | None = None,
    **settings: Any,
) -> Tuning:
    """Trains `trials` draws from `space` into the new folder `out`, stopping poor ones early.

    >>> tune("BUSI/", "runs/search", {"learning_rate": Range(1e-4, 1e-2, log=True)}).best.folder

    Args:
        space: For each field of the recipe, a `Range` or a list. By default the learning rate
            and the weight decay.
        ray: A cluster's address. By default Ray runs on this machine alone.
        on_trial: Called as each trial ends.
        settings: As for `train`. The seed also draws the trials.
    """
    folder = Path(out)
    settings = given(settings)
    space = checked_space(space, settings)
    if trials < 1:
        raise UsageError(f"Give one or more trials, not {trials}.")
    require_ray()
    require_usable(folder, resume=False)
    data = data if isinstance(data, Dataset) else data() if callable(data) else load_dataset(data)
    data = without_test_cases(data, also_drawn=True)
    checked_plan(settings, data)  # Refuses a wrong call before Ray starts.
    with connect(ray or LOCAL, folder) as cluster, patch.dict(os.environ, _NO_BANNER):
        ended = _search(cluster, data, folder, space, trials, settings, on_trial)
    ended.sort(key=lambda trial: (trial.score is None, -(trial.score or 0), -trial.epochs))
    for path in (folder / _RAY_FOLDER, *(t.folder for t in ended if t.status != "finished")):
        shutil.rmtree(path, ignore_errors=True)
    if ended[0].score is None:
        cause = next((trial.error for trial in ended if trial.error), "all were stopped")
        raise InputError(f"{folder}: no trial finished. {cause}")
    headings = ["trial", "status", "epochs", "score", *space, "error"]
    with write_table(folder / TRIALS_FILE, headings) as file:
        for t in ended:
            values = map(t.settings.get, space)
            file.write(
                encode_rows([[t.folder.name, t.status, t.epochs, t.score, *values, t.error]])
            )
    return Tuning(ended)


def _search(
    cluster: Cluster,
    data: Dataset,
    folder: Path,
    space: Space,
    count: int,
    settings: Mapping[str, Any],
    on_trial: Callable[[Trial], None] | None,
) -> list[Trial]:
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search import BasicVariantGenerator

    ended: list[Trial] = []

    class Listener(tune.Callback):
        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
            ended.append(_as_trial(folder, trial))
            if on_trial:
                on_trial(ended[-1])

        on_trial_error = on_trial_complete

    numbers = iter(range(1, count + 1))
    # The first epochs warm up, and say little of where a trial will end.
    grace = max(settings["epochs"] // _REDUCTION**2, 1) if "epochs" in settings else _REDUCTION
    work = tune.with_parameters(_run, cluster=cluster, data=data, out=folder, settings=settings)
    results = tune.Tuner(
        tune.with_resources(work, cluster.resources),
        param_space=for_ray(space),
        tune_config=tune.TuneConfig(
            num_samples=count,
            search_alg=BasicVariantGenerator(random_state=settings.get("seed", 0)),
            scheduler=ASHAScheduler("epoch", "merit", "max", _ENDLESS, grace, _REDUCTION),
            trial_name_creator=lambda _: f"trial-{next(numbers)}",
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name=_RAY_FOLDER,
            storage_path=str(folder.resolve()),
            failure_config=tune.FailureConfig(RETRIES),
            callbacks=[Listener()],
            verbose=0,
        ),
    ).fit()
    if len(ended) < len(results) or len(results) < count:  # Ray takes Ctrl-C for itself.
        raise KeyboardInterrupt
    return ended


def _run(
    drawn: dict[str, Any], cluster: Cluster, data: Dataset, out: Path, settings: dict[str, Any]
) -> None:
    from ray import tune

    last = {"epoch": 0, "merit": -math.inf}

    def report(row: Mapping[str, float]) -> None:
        scores = (row[name] for name in row if name.startswith("val_") and name != "val_loss")
        last.update(epoch=row["epoch"], merit=next(scores, 0) - _TIE_BREAK * row["val_loss"])
        if row["epoch"] != settings.get("epochs"):  # By then, stopping would save nothing.
            tune.report(dict(last))

    folder = out / tune.get_context().get_trial_name()
    try:
        cluster.enter()
        chosen = {**settings, **drawn, "resume": True, "progress": False, "own_process": True}
        score = evaluate(data, train(data, folder, on_epoch=report, **chosen), split="val").headline
        if math.isnan(score):
            raise InputError(f"{data.roots[0]}: no validation case holds a lesion. Add some.")
        tune.report({**last, "score": score})
    except TfmedsegError as error:  # Unlike a lost worker, this would only happen again.
        tune.report({**last, "error": str(error)})


def _as_trial(folder: Path, trial: Any) -> Trial:
    last = trial.last_result
    score, error = last.get("score"), last.get("error", "")
    if crash := trial.status == "ERROR" and trial.get_error():
        error = str(crash).strip().splitlines()[-1]
    status = "finished" if score is not None else "failed" if error else "stopped"
    return Trial(folder / str(trial), trial.config, status, last.get("epoch", 0), score, error)
