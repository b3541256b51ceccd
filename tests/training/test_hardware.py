import keras
import pytest

from tfmedseg.training import hardware


@pytest.mark.parametrize(
    ("flags", "layer", "policy"),
    [
        ("avx2", keras.layers.Conv2D(2, 3), "float32"),
        ("avx2 avx512_bf16", keras.layers.Conv2D(2, 3), "mixed_bfloat16"),
        ("avx2 avx512_bf16", keras.layers.DepthwiseConv2D(3), "float32"),
    ],
)
def test_a_cpu_trains_in_bfloat16_only_where_that_is_faster(
    flags, layer, policy, tmp_path, monkeypatch
):
    (tmp_path / "cpuinfo").write_text(f"flags : fpu {flags}\n")
    monkeypatch.setattr(hardware, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda kind: [])
    assert hardware.precision_policy(keras.Sequential([layer])) == policy
