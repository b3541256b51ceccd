"""A run's folder: who may write to it, and the plan that a resumed run must follow."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tfmedseg.errors import InputError, UsageError
from tfmedseg.io.atomic import TEMPORARY_PREFIX, write_bytes
from tfmedseg.io.tables import read_json
from tfmedseg.model_folder import FORMAT_VERSION, RUN_FILE
from tfmedseg.training.recipes import Recipe

_LOCK_FILE = ".lock"


@dataclass(frozen=True)
class Plan:
    """All that decides a run.

    Attributes:
        asked: The settings that the caller gave, to tell a changed call on resuming.
        data_digest: Of the cases, their splits and their classes.
    """

    model: str
    options: dict[str, Any]
    recipe: Recipe
    minutes: float | None
    seed: int
    start_from: str | None
    asked: dict[str, Any]
    data_digest: str


def require_usable(folder: Path, resume: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder}: this is a file. Give a new folder for the run.")
    if (folder / RUN_FILE).exists():
        if not resume:
            raise UsageError(
                f"{folder}: another run is there. Add --resume, or choose a new folder."
            )
    elif any(not path.name.startswith(".") for path in folder.glob("*")):
        raise UsageError(f"{folder}: it holds other files. Give a new or empty folder.")


@contextmanager
def claim(folder: Path, resume: bool) -> Iterator[None]:
    """Keeps other processes out. A run that fails before it has a plan leaves nothing."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / _LOCK_FILE).acquire(blocking=False)
    except Timeout as error:
        raise UsageError(f"{folder}: another process is training here. Wait for it.") from error
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be written ({error.strerror}). Choose another."
        ) from error
    with held:
        require_usable(folder, resume)
        for leftover in folder.glob(f"{TEMPORARY_PREFIX}*"):
            leftover.unlink()
        yield


def write_plan(folder: Path, plan: Plan) -> None:
    document = {"format_version": FORMAT_VERSION, **vars(plan), "recipe": plan.recipe.to_dict()}
    write_bytes(folder / RUN_FILE, json.dumps(document, indent=2).encode(), durable=True)


def read_plan(folder: Path) -> Plan | None:
    path = folder / RUN_FILE
    if not path.exists():
        return None
    stored = read_json(path)
    try:
        if stored.pop("format_version") <= FORMAT_VERSION:
            return Plan(**{**stored, "recipe": Recipe.from_dict(stored["recipe"])})
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: it is damaged ({error!r}). Start a new run.") from error
    raise InputError(f"{path}: a newer tfmedseg began this run. Upgrade tfmedseg.")
