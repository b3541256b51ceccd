"""Batch in, probabilities out, from LiteRT or Keras."""

import os
import queue
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from tfmedseg.errors import InputError, UsageError
from tfmedseg.model_folder import TFLITE_FILE
from tfmedseg.models import load_model
from tfmedseg.parallel import ordered_map, usable_cores

if TYPE_CHECKING:
    import keras
    from ai_edge_litert.interpreter import Interpreter

_MOST_PIXELS_FOR_ONE_CORE = 256 * 256
RUNTIMES = ("auto", "litert", "keras")


class Runtime(Protocol):
    """Maps (batch, *space, channels) to (batch, *space, classes)."""

    input_shape: tuple[int | None, ...]
    classes: int

    def __call__(self, batch: np.ndarray) -> np.ndarray: ...


class LiteRuntime:
    """Spreads one image over all cores, and a batch over lanes of them. Safe across threads."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._wide = self._start(usable_cores())
        self._wide_lock = threading.Lock()
        self._narrow: queue.SimpleQueue[Interpreter] = queue.SimpleQueue()
        (given,), (taken,) = self._wide.get_input_details(), self._wide.get_output_details()
        self._input, self._output = given["index"], taken["index"]
        self.input_shape: tuple[int | None, ...] = tuple(given["shape"][1:].tolist())
        self.classes = int(taken["shape"][-1])
        # Each interpreter holds its own activations, which for a large window is 170 MB.
        is_large = given["shape"][1:-1].prod() > _MOST_PIXELS_FOR_ONE_CORE
        self._lanes = min(usable_cores(), 2) if is_large else usable_cores()
        self._free_lanes = threading.Semaphore(self._lanes)

    @classmethod
    def load(cls, path: Path) -> "LiteRuntime":
        try:
            return cls(path.read_bytes())
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"{path}: it is damaged or unreadable. Restore it, or delete it to run on Keras."
            ) from error

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        if len(batch) == 1:
            with self._wide_lock:
                return self._run(self._wide, batch[0])[np.newaxis]
        return np.stack(list(ordered_map(self._run_in_lane, batch, self._lanes)))

    def _start(self, threads: int) -> "Interpreter":
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(model_content=self._content, num_threads=threads)
        interpreter.allocate_tensors()
        return interpreter

    def _run_in_lane(self, image: np.ndarray) -> np.ndarray:
        with self._free_lanes:
            try:
                interpreter = self._narrow.get_nowait()
            except queue.Empty:
                interpreter = self._start(usable_cores() // self._lanes)
            try:
                return self._run(interpreter, image)
            finally:
                self._narrow.put(interpreter)

    def _run(self, interpreter: "Interpreter", image: np.ndarray) -> np.ndarray:
        interpreter.set_tensor(self._input, image[np.newaxis])
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(self._output)[0])


class KerasRuntime:
    def __init__(self, model: "keras.Model") -> None:
        self.model = model
        self._lock = threading.Lock()
        self.input_shape = tuple(model.inputs[0].shape[1:])
        output = model.output if len(model.outputs) > 1 else {"probabilities": model.outputs[0]}
        self.classes = int(output["probabilities"].shape[-1])

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        with self._lock:
            output = self.model.predict_on_batch(batch)
        return np.asarray(output["probabilities"] if isinstance(output, dict) else output, "f")


def open_runtime(folder: Path, runtime: str) -> Runtime:
    """`runtime` is "litert", "keras", or "auto": Keras with a GPU, else LiteRT."""
    if runtime not in RUNTIMES:
        raise UsageError(f"Unknown runtime {runtime!r}. Choose from {', '.join(RUNTIMES)}.")
    lite = folder / TFLITE_FILE
    if runtime == "litert" or (runtime == "auto" and lite.exists() and not has_gpu()):
        return LiteRuntime.load(lite)
    return KerasRuntime(load_model(folder, compile=False))


def has_gpu() -> bool:
    """Asks TensorFlow only where a driver is loaded, as the question costs seconds."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if hidden or not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg"))):
        return False
    import keras

    if keras.backend.backend() != "tensorflow":
        return any(device.startswith("gpu") for device in keras.distribution.list_devices())
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU"))
