"""Overlaps work on many files without holding more than a few of them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """Like `Executor.map`, which however would read every item ahead."""
    threads = threads or usable_cores()
    pending: deque[Future[Result]] = deque()
    pool, reader = ThreadPoolExecutor(threads), threading.get_ident()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # The garbage collector may close an abandoned map in any thread and under any lock,
        # where joining the pool's threads would deadlock.
        pool.shutdown(wait=False, cancel_futures=True)
        if threading.get_ident() == reader:
            wait([future for future in pending if not future.cancelled()])
