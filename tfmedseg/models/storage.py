"""Reads and writes `.keras` files."""

import zipfile
from io import BytesIO
from os import PathLike
from pathlib import Path

import h5py
import keras

from tfmedseg import layers, losses, metrics  # noqa: F401  Importing registers them with Keras.
from tfmedseg.errors import InputError
from tfmedseg.io.atomic import atomic_file, atomic_path
from tfmedseg.model_folder import KERAS_FILE, locate, read_info

_WEIGHTS = "model.weights.h5"


def load_network(model: str | PathLike[str], compile: bool = False) -> keras.Model:
    path = Path(model)
    if path.suffix != ".keras" or path.is_dir():
        folder = locate(model)
        read_info(folder)
        path = folder / KERAS_FILE
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path}: it is missing, truncated or no .keras file. Restore it.")
    try:
        # An absolute path, because Keras would fetch a name such as hf://.
        return keras.saving.load_model(path.resolve(), compile=compile, safe_mode=True)
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"{path}: Keras cannot load it safely ({cause}). Import your own layers first, "
            "registered with keras.saving.register_keras_serializable, and use no Lambda."
        ) from error


def save_network(model: keras.Model, path: Path) -> None:
    with atomic_path(path) as temporary:
        model.save(temporary)


def halve_weights(path: Path) -> None:
    """Stores the kernels of a `.keras` file as float16; they load as float32 again."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    halved = BytesIO()
    with h5py.File(BytesIO(members[_WEIGHTS])) as source, h5py.File(halved, "w") as target:

        def copy(name: str, item: h5py.Group | h5py.Dataset) -> None:
            if isinstance(item, h5py.Dataset) and item.ndim > 1:
                # With the exponents' bytes gathered, they compress.
                packing = {"shuffle": True, "compression": "gzip", "chunks": item.shape}
                target.create_dataset(name, data=item[()].astype("float16"), **packing)
            elif isinstance(item, h5py.Dataset):
                # Variances can leave float16's range, and vectors weigh nothing.
                target[name] = item[()]
            else:
                target.require_group(name).attrs.update(item.attrs)

        source.visititems(copy)
    members[_WEIGHTS] = halved.getvalue()
    with atomic_file(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
