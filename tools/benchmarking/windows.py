"""The sliding window: a large image beside MONAI's, and the memory that a large volume takes.

Usage: python tools/benchmarking/windows.py (image | volume MODEL)
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from environment import peer_python
from timing import command_timer

SIDE = 5000
OURS = """
import sys, time, numpy as np, tfmedseg
segmenter, image = tfmedseg.Segmenter.load(sys.argv[1]), np.load(sys.argv[2])
segmenter.predict(image[:600, :600])
start = time.perf_counter()
segmenter.predict(image).mask
print(f"{sys.argv[1]}: {time.perf_counter() - start:.1f} s", file=sys.stderr)
"""
# Its weights are random, as time does not depend on them.
THEIRS = """
import sys, time, numpy as np, torch
from monai.inferers import sliding_window_inference
from segmentation_models_pytorch import Unet
network = Unet("resnet18", encoder_weights=None).eval().to(memory_format=torch.channels_last)
image, side, overlap = np.load(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
def segment(image):
    batch = torch.from_numpy(image).permute(2, 0, 1)[None] / 255
    with torch.inference_mode():
        return sliding_window_inference(batch, side, 1, network, overlap, "gaussian") > 0
segment(image[:600, :600])
start = time.perf_counter()
segment(image)
print(f"MONAI, {side} px, overlap {overlap}: {time.perf_counter() - start:.1f} s", file=sys.stderr)
"""


def image(folder):
    from tfmedseg.model_folder import locate, read_info
    from tfmedseg.phantom import nuclei_phantom

    path = folder / "image.npy"
    np.save(path, np.tile(nuclei_phantom((SIDE // 5,) * 2)[0], (5, 5, 1)))
    for preset in ("nuclei", "tumour-nuclei"):
        steps = read_info(locate(preset)).preprocessing
        window = str(steps.size[0]), str(steps.tiling.overlap)
        command_timer(sys.executable, "-c", OURS, preset, path)()
        command_timer(peer_python(), "-W", "ignore", "-c", THEIRS, path, *window)()


def volume(folder, model):
    import nibabel

    from tfmedseg.phantom import volume_phantom

    voxels = np.tile(volume_phantom((32, 64, 30))[0][..., 0].astype(np.int16), (16, 8, 10))
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), folder / "volume.nii")
    del voxels
    predict = ["predict", folder / "volume.nii", "--model", model, "--out", folder / "out"]
    seconds, megabytes = command_timer(sys.executable, "-m", "tfmedseg", *predict)()
    print(f"512 x 512 x 300 at the model's spacing: {seconds:.0f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"image": image, "volume": volume}[sys.argv[1]](Path(scratch), *sys.argv[2:])
