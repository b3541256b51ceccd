"""Seconds and peak memory of `tfmedseg predict` on slides of two sizes and two areas of tissue.

Usage: python tools/benchmarking/slides.py TISSUE [--model nuclei] [--sides 10000 32000]

TISSUE is a small slide, such as OpenSlide's CMU-1-Small-Region.svs. Its densest square is repeated,
at 0.25 µm a pixel, over a disc in the middle of empty glass.
"""

import argparse
import csv
import functools
import math
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import tifffile
from timing import command_timer

from tfmedseg.io.slide import Slide, boxes_over

MICRONS, TILE, PATCH, GLASS = 0.25, 256, 1024, 243


def densest_square(path):
    slide = Slide(path)
    side = round(PATCH * MICRONS / 1000 / slide.spacing[0])
    squares = (
        slide.read(box) for box in boxes_over(slide.shape, side) if box.shape == (side, side)
    )
    return cv2.resize(min(squares, key=np.mean), (PATCH, PATCH), interpolation=cv2.INTER_CUBIC)


def write_slide(path, patch, side, radius):
    import imagecodecs

    encode = functools.partial(imagecodecs.jpeg8_encode, level=85, subsampling="420")
    glass = encode(np.full((TILE, TILE, 3), GLASS, np.uint8))

    def tile(small, box, factor):
        if math.dist(box[:2], [side / 2 / factor] * 2) > radius / factor + 2 * TILE:
            return glass
        rows, columns = np.arange(TILE)[:, None] + box.top, np.arange(TILE) + box.left
        inside = np.hypot(rows * factor - side / 2, columns * factor - side / 2) < radius
        pixels = small[rows % len(small), columns % len(small)]
        return encode(np.where(inside[..., None], pixels, np.uint8(GLASS)))

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for factor in (1, 4, 16):
            small = cv2.resize(patch, (PATCH // factor,) * 2, interpolation=cv2.INTER_AREA)
            shape = (side // factor,) * 2
            tiff.write(
                (tile(small, box, factor) for box in boxes_over(shape, TILE)),
                shape=(*shape, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                subfiletype=int(factor > 1),
                resolution=(1e4 / MICRONS / factor,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tissue", type=Path)
    parser.add_argument("--model", default="nuclei")
    parser.add_argument("--sides", nargs=2, type=int, default=[10_000, 32_000])
    parser.add_argument("--radius", type=int, default=3000, help="Of the smaller disc, in pixels.")
    given = parser.parse_args()

    patch, (small, large) = densest_square(given.tissue), given.sides
    print("| Slide | Tissue | Nuclei | Time | Peak memory |\n|---|---|---|---|---|")
    for side, radius in ((small, given.radius), (large, given.radius), (large, 2 * given.radius)):
        with tempfile.TemporaryDirectory() as folder:
            path, out = Path(folder, "slide.tiff"), Path(folder, "out")
            write_slide(path, patch, side, radius)
            command = "-m", "tfmedseg", "predict", path, "--model", given.model, "--out", out
            seconds, megabytes = command_timer(sys.executable, *command)()
            with (out / "counts.csv").open(encoding="utf-8-sig") as table:
                nuclei = sum(int(row["nuclei"]) for row in csv.DictReader(table))
        print(
            f"| {side:,}² px | {math.pi * (radius * MICRONS / 1000) ** 2:.1f} mm² | {nuclei:,} |",
            f"{seconds:.0f} s | {megabytes:.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
