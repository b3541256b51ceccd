from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tfmedseg.cli import options
from tfmedseg.cli.output import print_json, say


@options.with_groups
def export(
    model: Annotated[str, Argument(help=options.MODEL_HELP)],
    format: Annotated[str, Option(help="savedmodel or tflite.")],
    out: Annotated[Path, Option(help="A folder of versions, or a .tflite file.")],
    precision: Annotated[
        str | None, Option(help="For tflite: float32, float16 or int8. Default: the model's own.")
    ] = None,
    data: Annotated[Path | None, Option(help="To check the export on, and calibrate int8.")] = None,
    as_json: options.Json = False,
    *,
    reading: options.DataOptions,
) -> None:
    """Export for TF Serving or TFLite: a raw image in, its mask out."""
    from tfmedseg.export import export_model

    dataset = reading.load(data) if data else None
    result = export_model(model, format, out, precision, dataset)
    if as_json:
        print_json(asdict(result))
        return
    agreement = result.agreement
    say(f"Wrote {result.path}: {result.precision}, size {result.size_bytes / 1e6:.1f} MB.")
    say(
        f"Agreement with Keras on {agreement.images} {result.checked_on} images: Dice "
        f"{agreement.dice:.4f}, probabilities {agreement.probability_gap:.4f} apart."
    )
    if agreement.dice_lost is not None:
        say(f"Dice lost against the truth: {agreement.dice_lost:.4f}.")
    say(f"Latency: {agreement.milliseconds:.1f} ms an image (median).")
    say(f"Left to the caller: {result.left_to_caller}.")
