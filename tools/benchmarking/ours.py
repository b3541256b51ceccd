"""Our side of the benchmark."""

import functools
import os
import sys
from pathlib import Path

import cv2
import nibabel
import numpy as np
from timing import serve

import tfmedseg
from tfmedseg.mammogram_phantom import mammogram_phantom
from tfmedseg.phantom import nuclei_phantom, ultrasound_phantom, volume_phantom

PHANTOMS = {
    "breast-ultrasound": ultrasound_phantom,
    "skin-lesion": lambda shape: [np.dstack([ultrasound_phantom(shape)[0]] * 3)],
    "nuclei": nuclei_phantom,
    "tumour-nuclei": nuclei_phantom,
    "hippocampus": volume_phantom,
    "mammography-mass": mammogram_phantom,
}


def write_scan(preset, stem, *shape):
    """As an array, and as a file for the command line."""
    scan = PHANTOMS[preset](tuple(map(int, shape)))[0]
    np.save(f"{stem}.npy", scan)
    if len(shape) == 3:
        nibabel.save(nibabel.Nifti1Image(scan[..., 0], np.eye(4)), f"{stem}.nii.gz")
    else:
        cv2.imwrite(f"{stem}.jpg", scan[..., ::-1] if scan.ndim == 3 else scan)


def write_data(folder, count):
    """Distinct images with their masks."""
    for name in ("images", "masks"):
        Path(folder, name).mkdir(parents=True)
    for seed in range(int(count)):
        image, mask = ultrasound_phantom((256, 300 + seed % 40), seed)
        cv2.imwrite(f"{folder}/images/{seed}.png", image)
        cv2.imwrite(f"{folder}/masks/{seed}.png", mask)


def trainer(data, size):
    """One step of the default recipe, on a batch that is already in memory."""
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # As `tfmedseg train` sets it.
    from tfmedseg.training import hardware, launch, network

    data = tfmedseg.load_dataset(data)
    plan = launch.plan_run({}, None, {"size": int(size)}, None, data)
    model, info = network.starting_point(plan, data)
    model = network.compiled(model, plan, info, hardware.precision_policy(model))
    batch = data.train.sampler(8, info.preprocessing).batch(0, 0)
    return lambda: model.train_on_batch(*batch)


@functools.cache
def predictor(folder, kind, preset):
    if kind == "api":
        segmenter = tfmedseg.Segmenter.load(preset)
        return lambda image: segmenter.predict(image).mask
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    export = str(tfmedseg.export_model(preset, kind, folder / f"{preset}.{kind}").path)
    if kind == "tflite":
        run = Interpreter(export, num_threads=2).get_signature_runner()
        dtype = run.get_input_details()["image"]["dtype"]
    else:
        run = tf.saved_model.load(export).signatures["serving_default"]
        dtype = run.inputs[0].dtype.as_numpy_dtype
    return lambda image: run(image=image[np.newaxis].astype(dtype, copy=False))


def task(folder, kind, *details):
    if kind == "train":
        return trainer(*details)
    preset, array = details
    predict, image = predictor(folder, kind, preset), np.atleast_3d(np.load(array))
    return lambda: predict(image)


if __name__ == "__main__":
    command, *arguments = sys.argv[1:]
    if command == "serve":
        serve(lambda *request: task(Path(*arguments), *request))
    else:
        {"scan": write_scan, "data": write_data}[command](*arguments)
