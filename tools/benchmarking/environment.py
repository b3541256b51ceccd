"""The peers' own virtual environment."""

import subprocess
import venv
from pathlib import Path

FOLDER = Path(__file__).parents[2] / ".venv-peers"
# MONAI 1.6 does not import on PyTorch 2.16.
PACKAGES = [
    *("torch==2.14.1", "torchvision==0.29.1", "segmentation-models-pytorch==0.6.0"),
    *("monai==1.6.2", "onnx", "onnxruntime==1.32.*", "opencv-python-headless", "scipy"),
    "antspyx==0.6.3",
]


def peer_python():
    python, marker = FOLDER / "bin/python", FOLDER / "installed"
    if not marker.exists():
        venv.create(FOLDER, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
        marker.touch()
    return python
