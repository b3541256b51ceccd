import nibabel
import numpy as np
import pytest

from tfmedseg.model_folder import ModelInfo
from tfmedseg.preprocessing import Preprocessing
from tfmedseg.registration import Registrar

SIZE = (16, 16, 16)


def ball(seed, shape=(20, 24, 18)):
    """A bright ball whose place depends on the seed, labelled front and back."""
    rng = np.random.default_rng(seed)
    centre = (np.array(shape) - 1) / 2 + rng.uniform(-3, 3, 3)
    offsets = np.indices(shape) - centre[:, None, None, None]
    radius = np.linalg.norm(offsets, axis=0)
    volume = 100 * np.clip(5.5 - radius, 0, 1) + rng.random(shape)
    return volume.astype(np.float32), ((radius < 5) * (1 + (offsets[1] > 0))).astype(np.uint8)


def save(path, array, axes="RAS", spacing=(1.0, 1.5, 2.0), origin=(5, -7, 11)):
    """The same anatomy in the same place, whatever order and direction `axes` stores it in."""
    image = nibabel.Nifti1Image(array, nibabel.affines.from_matvec(np.diag(spacing), origin))
    turns = nibabel.orientations
    turn = turns.ornt_transform(turns.axcodes2ornt("RAS"), turns.axcodes2ornt(axes))
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(image.as_reoriented(turn), path)
    return path


def upright(path):
    return np.asarray(nibabel.as_closest_canonical(nibabel.load(path)).dataobj)


class CentreMatching:
    """Stands in for a network: shifts by the distance between the two bright centres."""

    input_shape, classes = (*SIZE, 2), 3

    def __call__(self, batch):
        weights = np.maximum(batch[0], 0)
        centres = np.einsum("axyz,xyzc->ca", np.indices(SIZE), weights / weights.sum((0, 1, 2)))
        return np.broadcast_to(centres[1] - centres[0], (1, *SIZE, 3)).astype(np.float32)


@pytest.fixture
def registrar():
    steps = Preprocessing(SIZE, 2, sequences=("fixed", "moving"))
    settings = {"extents": [[18, 30, 30], [30, 45, 45]]}
    info = ModelInfo("edd-net", ("background",), steps, task="registration", settings=settings)
    return Registrar(info, CentreMatching())


@pytest.fixture(scope="session")
def balls(tmp_path_factory):
    root = tmp_path_factory.mktemp("balls")
    rows = ["image,group,split"]
    for seed, split in enumerate(["train"] * 12 + ["val"] * 4 + ["test"] * 4):
        for folder, array in zip(("images", "masks"), ball(seed), strict=True):
            save(root / folder / f"{seed:02}.nii.gz", array, "RAS" if seed % 3 else "ASL")
        rows.append(f"images/{seed:02}.nii.gz,{seed // 2},{split}")
    (root / "split.csv").write_text("\n".join(rows))
    return root
