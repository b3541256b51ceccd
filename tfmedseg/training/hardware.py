"""Picks the precision that this machine trains fastest in."""

from pathlib import Path

import keras

_CPU_INFO = Path("/proc/cpuinfo")


def precision_policy() -> str:
    if keras.backend.backend() != "tensorflow":
        has_gpu = any(name.startswith("gpu") for name in keras.distribution.list_devices())
        return "mixed_bfloat16" if has_gpu else "float32"
    import tensorflow as tf

    if gpus := tf.config.list_physical_devices("GPU"):
        capability = tf.config.experimental.get_device_details(gpus[0]).get("compute_capability")
        generation = capability[0] if capability else 0
        return {7: "mixed_float16"}.get(
            generation, "mixed_bfloat16" if generation > 7 else "float32"
        )
    flags = _CPU_INFO.read_text() if _CPU_INFO.exists() else ""
    return "mixed_bfloat16" if "avx512_bf16" in flags or "amx_bf16" in flags else "float32"
