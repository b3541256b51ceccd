"""Times calls in long-lived workers, and whole commands, in alternating rounds."""

import functools
import json
import os
import statistics
import subprocess
import sys
import time

# Idle thread pools spin for a moment, and would be billed to the next contestant.
SETTLE_SECONDS = 0.3


def serve(make_task):
    """A worker's loop: answers each request with the seconds that each repeat took."""
    make_task = functools.cache(make_task)
    for line in sys.stdin:
        repeats, *request = json.loads(line)
        task, seconds = make_task(*request), []
        for _ in range(repeats + 1):
            start = time.perf_counter()
            task()
            seconds.append(time.perf_counter() - start)
        print(json.dumps(seconds[1:]), flush=True)


class Worker:
    def __init__(self, *command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(command, text=True, **pipes)

    def timer(self, repeats, *request):
        def measure():
            print(json.dumps([repeats, *map(str, request)]), file=self._process.stdin, flush=True)
            return [statistics.median(json.loads(self._process.stdout.readline()))]

        return measure

    def close(self):
        self._process.communicate()


def command_timer(*command):
    """Gives seconds and peak megabytes."""

    def measure():
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{command} failed")
        return [time.perf_counter() - start, usage.ru_maxrss / 1024]

    return measure


def alternate(timers, rounds):
    """Each timer's medians over the rounds."""
    results = {name: [] for name in timers}
    for _ in range(rounds):
        for name, measure in timers.items():
            time.sleep(SETTLE_SECONDS)
            results[name].append(measure())
    return {
        name: [statistics.median(column) for column in zip(*rows, strict=True)]
        for name, rows in results.items()
    }
