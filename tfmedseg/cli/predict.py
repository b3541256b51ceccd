import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from tfmedseg.cli import options
from tfmedseg.cli.output import complain, print_json, print_table, say

if TYPE_CHECKING:
    from tfmedseg.inference.batch import Outcome

_MOST_ROWS = 20


def predict(
    inputs: Annotated[list[Path], Argument(help="Images, DICOM files, or folders of them.")],
    model: Annotated[str, Option(help=options.MODEL_HELP)],
    out: Annotated[Path, Option(help="The folder for masks and regions.csv.")],
    overlay: Annotated[bool, Option("--overlay", help="Also draw each mask on its image.")] = False,
    formats: Annotated[
        list[str] | None,
        Option("--format", help="png (default), nifti, dicom-seg or geojson; repeatable."),
    ] = None,
    pixel_size: Annotated[str | None, Option(help="In mm, in place of the files' own.")] = None,
    runtime: options.RuntimeName = "auto",
    as_json: options.Json = False,
) -> None:
    """Write a mask for each image, at the image's own size, and a table of regions."""
    from tfmedseg.inference import Segmenter
    from tfmedseg.inference.batch import BatchJob
    from tfmedseg.io.signature import REGIONS_FILE

    spacing = options.parse_numbers(pixel_size, "--pixel-size")
    segmenter = Segmenter.load(model, runtime)
    job = BatchJob(inputs, out, formats or ["png"], overlay)
    errors, done = [str(problem) for problem in job.problems], 0
    regions: list[dict[str, Any]] = []
    for error in errors:
        complain(error)
    for outcome in _with_bar(job.run(segmenter, spacing), len(job.sources)):
        if outcome.error:
            errors.append(str(outcome.error))
            complain(outcome.error)
        done += not outcome.error
        if as_json or len(regions) <= _MOST_ROWS:
            regions += [{"image": outcome.name, **asdict(region)} for region in outcome.regions]
    if as_json:
        print_json({"done": done, "errors": errors, "regions": regions})
    elif done:
        if regions:
            headings = ["Image", "Class", "Area", "Longest diameter", "Confidence"]
            print_table(headings, map(_row, regions[:_MOST_ROWS]))
        found = f"All regions are in {out / REGIONS_FILE}." if regions else "Nothing was found."
        say(f"Wrote masks for {done} of {done + len(errors)} inputs to {out}. {found}")
    raise Exit(1 if errors else 0)


def _with_bar(outcomes: Iterable["Outcome"], total: int) -> Iterable["Outcome"]:
    if total < _MOST_ROWS or not sys.stderr.isatty():
        return outcomes
    from rich.console import Console
    from rich.progress import track

    return track(outcomes, "Segmenting", total, console=Console(stderr=True), transient=True)


def _row(region: dict[str, Any]) -> list[str]:
    return [
        region["image"] + (f" frame {region['frame']}" if region["frame"] else ""),
        region["class_name"],
        f"{region['area']:.1f} {'mm²' if region['unit'] == 'mm' else 'px'}",
        f"{region['longest_diameter']:.1f} {region['unit']}",
        f"{region['confidence']:.2f}",
    ]
