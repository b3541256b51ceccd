"""The time and memory that a large volume takes.

Usage: python tools/benchmarking/volume.py MODEL
"""

import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from timing import command_timer

from tfmedseg.phantom import volume_phantom


def main(folder, model):
    voxels = np.tile(volume_phantom((32, 64, 30))[0][..., 0].astype(np.int16), (16, 8, 10))
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), folder / "volume.nii")
    del voxels
    predict = ["predict", folder / "volume.nii", "--model", model, "--out", folder / "out"]
    seconds, megabytes = command_timer(sys.executable, "-m", "tfmedseg", *predict)()
    print(f"512 x 512 x 300 at the model's spacing: {seconds:.0f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
