"""Label Dice, time and folding on pairs of test cases: no registration, our models, ANTs SyN.

Usage: python tools/benchmarking/registration.py DATA [MODEL...] [--split test] [--pairs N]

The time runs from two volumes in memory to the field and the warped volume. Every method's field
goes through the same label warp and the same Jacobian.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from environment import peer_python

import tfmedseg
from tfmedseg.data import Split
from tfmedseg.evaluation.measures import class_dice
from tfmedseg.io import read_scan
from tfmedseg.parallel import usable_cores
from tfmedseg.registration import Registrar, Registration
from tfmedseg.registration.registrar import unregistered
from tfmedseg.registration.result import RAS_TO_LPS
from tfmedseg.registration.sampler import fixed_pairs
from tfmedseg.registration.scoring import mean_dice


def ours(registrar, cases):
    registrar.register(cases[0][1], cases[0][0])
    for fixed, moving in cases:
        start = time.perf_counter()
        result = registrar.register(moving, fixed)
        assert result.warped is not None and result.field is not None
        yield result, time.perf_counter() - start


def syn(python, cases):
    """With the defaults of `ants.registration`: affine, then SyN, on mutual information."""
    with tempfile.TemporaryDirectory() as folder:
        files = [[str(scan.files[0]) for scan in pair] for pair in cases]
        job = {"pairs": files, "out": folder, "threads": usable_cores()}
        command = [python, Path(__file__).with_name("syn.py")]
        done = subprocess.run(command, input=json.dumps(job), text=True, stdout=-1, check=True)
        for (fixed, moving), (path, seconds) in zip(cases, json.loads(done.stdout), strict=True):
            yield from_field(moving, fixed, read_scan(path).pixels * RAS_TO_LPS), seconds


def from_field(moving, fixed, field):
    own = np.moveaxis(np.indices(fixed.shape), 0, -1)
    world = own @ fixed.affine[:3, :3].T + fixed.affine[:3, 3] + field
    indices = (world - moving.affine[:3, 3]) @ np.linalg.inv(moving.affine[:3, :3]).T
    return Registration(moving, fixed, np.moveaxis(indices, -1, 0).astype(np.float32))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("models", nargs="*", default=["hippocampus-registration"])
    parser.add_argument("--split", default="test")
    parser.add_argument("--pairs", type=int, help="Only the first so many.")
    parser.add_argument("--python", help="One with antspyx; by default the peers' environment.")
    given = parser.parse_args()

    data = tfmedseg.load_dataset(given.data)
    examples = list(Split(data, given.split))
    pairs = fixed_pairs(examples)[: given.pairs]
    scans, labels = zip(*(example.read() for example in examples), strict=True)
    cases = [(scans[fixed], scans[moving]) for fixed, moving in pairs]
    methods = {
        "No registration": ((unregistered(moving, fixed), 0) for fixed, moving in cases),
        **{model: ours(Registrar.load(model, "litert"), cases) for model in given.models},
        "ANTs SyN": syn(given.python or peer_python(), cases),
    }
    print(f"{len(pairs)} {given.split} pairs, {usable_cores()} cores\n")
    print("| Method | Label Dice | Median time | Folded voxels: mean, most |\n|---|---|---|---|")
    for name, outcomes in methods.items():
        results, seconds = zip(*outcomes, strict=True)
        scores = [
            class_dice(labels[fixed], result.warp_labels(labels[moving]), len(data.class_names))
            for (fixed, moving), result in zip(pairs, results, strict=True)
        ]
        dice = mean_dice(scores, examples[: len(pairs)])
        folded = [result.folded for result in results]
        print(
            "| {} | {mean:.3f} ({low:.3f} to {high:.3f}) |".format(name, **dice),
            f"{1000 * statistics.median(seconds):.0f} ms |",
            f"{np.mean(folded):.3%}, {max(folded):.3%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
