"""Makes the files that tests read."""

import subprocess
import sys

import nibabel
import numpy as np
import pydicom
from PIL import Image
from pydicom import uid

from tfmedseg.inference.batch import BatchJob
from tfmedseg.phantom import nuclei_phantom, ultrasound_phantom, volume_phantom

PRESET = "breast-ultrasound"
PATIENT_NAME, PATIENT_ID = "Zyxwvuts", "ID-90817263"


def save(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path, **options)
    return path


def noise(seed, size=(40, 48)):
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8)


def box(value=255, size=(40, 48), at=(8, 10), dtype=np.uint8):
    mask = np.zeros(size, dtype)
    mask[at[0] : at[0] + 12, at[1] : at[1] + 16] = value
    return mask


def paletted(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def pairs(root, masks, suffix=".png"):
    """`images/` and `masks/`, with one image for each mask given."""
    for index, mask in enumerate(masks):
        save(root / "images" / f"{index}.png", noise(index))
        save(root / "masks" / f"{index}{suffix}", mask)
    return root


def phantoms(root, count, classes=2, size=(64, 80), colour=False):
    for seed in range(count):
        image, mask = ultrasound_phantom(size, seed)
        if classes == 3:
            image[-14:-4, 6:30], mask[-14:-4, 6:30] = 255, 2
        if colour:
            image = np.dstack([image, image // 2, 255 - image])
        save(root / "images" / f"{seed}.png", image)
        save(root / "masks" / f"{seed}.png", mask)
    return root


def dicom(path, pixels, photometric="MONOCHROME2", bits=None, syntax=None, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.UltrasoundImageStorage
    dataset.Modality = "US"
    dataset.PatientName, dataset.PatientID = PATIENT_NAME, PATIENT_ID
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = "1.2.3", "1.2.3.4"
    dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.dtype.itemsize)
    dataset.update(tags)
    if syntax:
        dataset.compress(syntax)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def series(folder, volume, prefix="", number=1, positions=None):
    """Sagittal slices 2.5 mm apart, in files whose names do not follow their positions."""
    order = np.random.default_rng(0).permutation(len(volume))
    for name, index in enumerate(order):
        dicom(
            folder / f"{prefix}{name}",
            volume[index],
            SOPClassUID=uid.MRImageStorage,
            Modality="MR",
            SeriesInstanceUID=f"1.2.3.{number}",
            SeriesNumber=number,
            FrameOfReferenceUID="1.2.3.99",
            ImageOrientationPatient=[0, 1, 0, 0, 0, -1],
            ImagePositionPatient=[10 - 2.5 * (positions or range(len(volume)))[index], 20, 30],
            PixelSpacing=[0.5, 0.75],
        )
    return folder


def command(*arguments):
    return [sys.executable, "-m", "tfmedseg", *map(str, arguments)]


def run(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)


def run_python(code, *arguments, **options):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        **options,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def nifti(path, values, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4) if affine is None else affine), path)
    return path


def volumes(root, count, size=(20, 28, 18), sequences=()):
    """The Decathlon's layout, or with `sequences` BraTS's."""
    for seed in range(count):
        volume, labels = volume_phantom(size, seed, max(len(sequences), 1))
        if not sequences:
            nifti(root / f"imagesTr/case_{seed}.nii.gz", volume[..., 0])
            nifti(root / f"labelsTr/case_{seed}.nii.gz", labels)
            continue
        nifti(root / f"p{seed}/p{seed}_seg.nii.gz", labels)
        for index, name in enumerate(sequences):
            nifti(root / f"p{seed}/p{seed}_{name}.nii.gz", volume[..., index] + 1000 * index)
    return root


def tiles(root, count, size=(176, 200)):
    for seed in range(count):
        image, labels = nuclei_phantom(size, seed)
        save(root / "images" / f"{seed}.png", image)
        save(root / "masks" / f"{seed}.png", labels)
    return root


def predict(segmenter, source, out, *arguments, **options):
    job = BatchJob([source], out, segmenter.info, *arguments, **options)
    return list(job.record(job.outcomes(segmenter, range(len(job.sources)))))
