"""Our side of the benchmark."""

import os
import sys
from pathlib import Path

import cv2
import numpy as np
from timing import serve

import tfmedseg
from tfmedseg.phantom import ultrasound_phantom

PRESET = "breast-ultrasound"


def prepare(folder):
    """Generates the inputs and the exports."""
    np.save(folder / "scan.npy", ultrasound_phantom((500, 600))[0])
    np.save(folder / "photo.npy", np.dstack([ultrasound_phantom((3000, 4000))[0]] * 3))
    for name in ("data/images", "data/masks", "1000", "10000"):
        (folder / name).mkdir(parents=True)
    for seed in range(50):
        image, mask = ultrasound_phantom((480 + seed, 600), seed)
        cv2.imwrite(str(folder / f"data/images/{seed}.png"), image)
        cv2.imwrite(str(folder / f"data/masks/{seed}.png"), mask)
    for count in (1000, 10000):
        for index in range(count):
            os.link(folder / f"data/images/{index % 50}.png", folder / f"{count}/{index}.png")
    for format in ("tflite", "savedmodel"):
        tfmedseg.export_model(PRESET, format, folder / format)


def trainer(folder, size):
    """One step of the default recipe, on a batch that is already in memory."""
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # As `tfmedseg train` sets it.
    from tfmedseg.training import hardware, network, recipes, run_folder

    data, name = tfmedseg.load_dataset(folder / "data"), recipes.DEFAULT_MODEL
    recipe = recipes.Recipe(size=(size, size))
    plan = run_folder.Plan(name, {}, recipe, None, 0, None, {}, "")
    model, info = network.starting_point(plan, data)
    model = network.compiled(model, plan, hardware.precision_policy())
    batch = data.train.sampler(8, info.preprocessing).batch(0, 0)
    return lambda: model.train_on_batch(*batch)


def task(folder, kind, detail):
    if kind == "train":
        return trainer(folder, int(detail))
    image = np.load(detail)
    if kind == "api":
        segmenter = tfmedseg.Segmenter.load(PRESET)
        return lambda: segmenter.predict(image).mask
    from tfmedseg.export import saved_model, tflite

    if kind == "tflite":
        predict = tflite.tflite_predictor((folder / kind).read_bytes())
    else:
        predict = saved_model.saved_model_predictor(folder / kind / "1")
    return lambda: predict(np.atleast_3d(image))


if __name__ == "__main__":
    command, folder = sys.argv[1], Path(sys.argv[2])
    if command == "prepare":
        prepare(folder)
    else:
        serve(lambda *request: task(folder, *request))
