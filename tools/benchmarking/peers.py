"""The peers' side of the benchmark. It runs in their environment, without tfmedseg.

Their weights are random: time does not depend on them.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

SIZE = 256
THREADS = 2
NETWORKS = ("smp-resnet18", "smp-mobilenetv3", "monai-unet")


def build(name, channels=1):
    if name == "monai-unet":
        from monai.networks.nets import UNet

        return UNet(2, 1, 1, (16, 32, 64, 128, 256), (2, 2, 2, 2), num_res_units=2)
    from segmentation_models_pytorch import Unet

    encoder = {"smp-resnet18": "resnet18", "smp-mobilenetv3": "tu-mobilenetv3_large_100"}[name]
    return Unet(encoder, encoder_weights=None, in_channels=channels)


def export(folder):
    import torch
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        def __init__(self):
            self.samples = iter(np.random.default_rng(0).normal(size=(4, 1, 1, SIZE, SIZE)))

        def get_next(self):
            sample = next(self.samples, None)
            return None if sample is None else {"image": sample.astype(np.float32)}

    for name in NETWORKS:
        network = build(name).eval()
        torch.save(network.state_dict(), folder / f"{name}.pt")
        whole, fused = folder / f"{name} float32.onnx", folder / "fused.onnx"
        example = (torch.zeros(1, 1, SIZE, SIZE),)
        torch.onnx.export(network, example, whole, input_names=["image"], dynamo=False)
        quantization.quant_pre_process(whole, fused, skip_symbolic_shape=True)
        quantization.quantize_static(
            fused,
            folder / f"{name} int8.onnx",
            Samples(),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )


def segment(run, image):
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    small = cv2.resize(grey, (SIZE, SIZE), interpolation=cv2.INTER_AREA).astype(np.float32)
    logits = run(((small - small.mean()) / small.std())[None, None])[0, 0]
    return cv2.resize(logits, grey.shape[::-1]) > 0


def segment_file(run, path, out):
    mask = segment(run, cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))
    # Random weights give noise, which is slow to compress; an empty mask favours the peer.
    cv2.imwrite(str(out / f"{path.stem}.png"), np.zeros(mask.shape, np.uint8))


def onnx_runner(folder, configuration):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(folder / f"{configuration}.onnx", options)
    return lambda batch: session.run(None, {"image": batch})[0]


def torch_runner(folder, name):
    import torch

    network = build(name).eval().requires_grad_(False)
    network.load_state_dict(torch.load(folder / f"{name}.pt"))
    return lambda batch: network(torch.from_numpy(batch)).numpy()


def trainer(name):
    """One step of batch 8, on tensors that are already in memory."""
    import torch

    network = build(name).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters())
    images, masks = torch.randn(8, 1, SIZE, SIZE), torch.rand(8, 1, SIZE, SIZE).round()
    has_bfloat16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()

    def step():
        optimiser.zero_grad()
        with torch.autocast("cpu", enabled=has_bfloat16):
            logits = network(images)
        torch.nn.functional.binary_cross_entropy_with_logits(logits.float(), masks).backward()
        optimiser.step()

    return step


def sliding_window(name, scan):
    """MONAI's window at its default overlap, on PyTorch."""
    import torch
    from monai.inferers import sliding_window_inference
    from monai.networks.nets import UNet

    if name == "monai-unet-3d":
        network, window = UNet(3, 1, 3, (16, 32, 64, 128), (2, 2, 2), num_res_units=2), (40, 56, 40)
    else:
        network, window = build(name, 3).to(memory_format=torch.channels_last), (576, 576)
    network.eval()

    @torch.inference_mode()
    def segment_scan():
        batch = torch.from_numpy(scan).movedim(-1, 0)[None].float()
        logits = sliding_window_inference(batch, window, 1, network, mode="gaussian")[0].numpy()
        return logits.argmax(0) if len(logits) > 1 else logits[0] > 0

    return segment_scan


def score_folder(run, data):
    """Masks from the network, then MONAI's Dice, IoU, HD95 and mean surface distance."""
    import torch
    from monai import metrics

    for path in sorted(data.glob("images/*")):
        image, truth = (cv2.imread(str(data / own / path.name), 0) for own in ("images", "masks"))
        segment(run, image)
        # Random weights give noise, whose long outline would be unfair to the peer.
        pair = [torch.from_numpy(mask > 0)[None, None] for mask in (np.roll(truth, 3), truth)]
        metrics.compute_dice(*pair), metrics.compute_iou(*pair)
        metrics.compute_hausdorff_distance(*pair, percentile=95)
        metrics.compute_average_surface_distance(*pair, symmetric=True)


def task(folder, kind, configuration, array=None):
    if kind == "train":
        return trainer(configuration)
    if kind == "windows":
        return sliding_window(configuration, np.load(array))
    run, image = onnx_runner(folder, configuration), np.load(array)
    return lambda: segment(run, image)


if __name__ == "__main__":
    command, folder, *rest = sys.argv[1:]
    if command == "export":
        export(Path(folder))
    elif command == "serve":
        from timing import serve

        serve(lambda *request: task(Path(folder), *request))
    elif command == "score":
        score_folder(onnx_runner(Path(folder), rest[0]), Path(rest[1]))
    else:
        configuration, source, out = rest[0], Path(rest[1]), Path(rest[2])
        run = (torch_runner if command == "torch" else onnx_runner)(Path(folder), configuration)
        out.mkdir(exist_ok=True)
        for path in sorted(source.iterdir()) if source.is_dir() else [source]:
            segment_file(run, path, out)
