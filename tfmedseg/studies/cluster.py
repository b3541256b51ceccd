"""Spreads work over a Ray cluster whose machines share their files."""

import functools
import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmedseg.errors import InputError, TfmedsegError
from tfmedseg.inference import Segmenter
from tfmedseg.inference.batch import BatchJob, Outcome
from tfmedseg.inference.inputs import PixelSize
from tfmedseg.io.atomic import TEMPORARY_PREFIX
from tfmedseg.studies.ray_session import session

RETRIES = 3
_LARGEST_CHUNK = 64


@dataclass(frozen=True)
class Cluster:
    """What a task needs to know of the machine that sent it.

    Attributes:
        marker: A file among the outputs. A worker that cannot see it would write to a disk that
            nobody reads.
        resources: For one task: a GPU with its share of cores, or else a whole machine.
        slots: How many such tasks run at once.
    """

    marker: Path
    directory: Path
    resources: dict[str, float]
    slots: int

    def enter(self) -> None:
        """Lets a worker read paths as the sender does."""
        if not (self.marker.exists() and self.directory.is_dir()):
            raise InputError(
                f"{self.marker.parent}: a worker cannot see it or {self.directory}. "
                "Work in a folder that all machines share under the same path."
            )
        os.chdir(self.directory)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """In order. An item whose worker dies runs again; one that keeps failing gives None."""
        import ray

        cores, gpus = self.resources["CPU"], self.resources["GPU"]
        task = ray.remote(num_cpus=cores, num_gpus=gpus, max_retries=RETRIES)(_run)
        shared = ray.put(function)
        pending: deque[Any] = deque()
        try:
            for item in items:
                pending.append(task.remote(self, shared, item))
                if len(pending) > 4 * self.slots:
                    yield _result(pending.popleft())
            while pending:
                yield _result(pending.popleft())
        finally:
            for reference in pending:
                ray.cancel(reference, force=True)


@contextmanager
def connect(address: str, out: Path) -> Iterator[Cluster]:
    with session(address) as ray:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=out, prefix=TEMPORARY_PREFIX) as marker:
            yield Cluster(Path(marker.name).resolve(), Path.cwd(), *_shares(ray.nodes()))


def _shares(nodes: Sequence[dict[str, Any]]) -> tuple[dict[str, float], int]:
    """One network already keeps all of a machine's cores busy."""
    offers = [node["Resources"] for node in nodes if node["Alive"] and "CPU" in node["Resources"]]
    if with_gpus := [offer for offer in offers if "GPU" in offer]:
        cores = min(offer["CPU"] // offer["GPU"] for offer in with_gpus)
        return {"CPU": cores, "GPU": 1}, int(sum(offer["GPU"] for offer in with_gpus))
    return {"CPU": min((offer["CPU"] for offer in offers), default=1), "GPU": 0}, len(offers) or 1


def _run(cluster: Cluster, function: Callable[[Any], Any], item: Any) -> Any:
    cluster.enter()
    return function(item)


def _result(reference: Any) -> Any:
    import ray

    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        raise error.cause if isinstance(error.cause, TfmedsegError | OSError) else error from None
    except ray.exceptions.RayError:
        return None


def predict_on_cluster(
    job: BatchJob, model: str, address: str, pixel_size: PixelSize = None, **load_options: Any
) -> Iterator[Outcome]:
    """As `job.outcomes` for every source, in order. Workers write the masks."""
    with connect(address, job.out) as cluster:
        total = len(job.sources)
        size = min(total // (4 * cluster.slots) + 1, _LARGEST_CHUNK)
        chunks = [range(total)[at : at + size] for at in range(0, total, size)]
        settings = cluster.marker, model, tuple(load_options.items())
        work = functools.partial(_predict, job, settings, pixel_size)
        for chunk, outcomes in zip(chunks, cluster.map(work, chunks), strict=True):
            if outcomes is None:  # One input may crash its worker; the others must not go with it.
                alone = cluster.map(work, ([position] for position in chunk))
                outcomes = [
                    own[0] if own else _crashed(job.sources[position].name)
                    for position, own in zip(chunk, alone, strict=True)
                ]
            yield from outcomes


def _predict(
    job: BatchJob, settings: tuple[Any, ...], pixel_size: PixelSize, positions: Sequence[int]
) -> list[Outcome]:
    outcomes = job.outcomes(_load(*settings), positions, pixel_size)
    return [outcome._replace(regions=list(outcome.regions)) for outcome in outcomes]


@functools.lru_cache(1)
def _load(_: Path, model: str, options: tuple[tuple[str, Any], ...]) -> Segmenter:
    """Once for each worker and job."""
    return Segmenter.load(model, **dict(options))


def _crashed(name: str) -> Outcome:
    problem = f"{name}: its worker died again and again, perhaps for memory. Predict it alone."
    return Outcome(name, error=InputError(problem))
