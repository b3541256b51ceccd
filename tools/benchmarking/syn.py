"""Runs ANTs in the peers' environment: a job on stdin, each pair's field and seconds on stdout."""

import json
import os
import sys
import time

job = json.load(sys.stdin)
os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(job["threads"])

import ants  # noqa: E402

results = []
for index, pair in enumerate(job["pairs"]):
    fixed, moving = (ants.image_read(path, pixeltype="float") for path in pair)
    prefix = f"{job['out']}/{index}_"
    start = time.perf_counter()
    found = ants.registration(fixed, moving, "SyN", outprefix=prefix)
    seconds = time.perf_counter() - start
    field = ants.apply_transforms(fixed, moving, found["fwdtransforms"], compose=prefix)
    results.append([field, seconds])
print(json.dumps(results))
