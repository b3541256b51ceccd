from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tfmedseg.cli import options
from tfmedseg.cli.output import print_json, print_table, say
from tfmedseg.errors import UsageError


def outline(
    image: Annotated[Path, Argument(help="One image.")],
    boxes: Annotated[
        list[str], Option("--box", help="In pixels; repeatable.", metavar="LEFT,TOP,RIGHT,BOTTOM")
    ],
    out: Annotated[Path, Option(help="The mask: .png, .nii.gz, .dcm or .geojson.")],
    overlay: Annotated[Path | None, Option(help="Also draw it on the image, as this PNG.")] = None,
    recipe: Annotated[str, Option(help="default, paper or ellipse.")] = "default",
    pixel_size: Annotated[str | None, Option(help="In mm, in place of the file's own.")] = None,
    as_json: options.Json = False,
) -> None:
    """Outline the bright or dark lesion in a box, with no model."""
    from tfmedseg.inference.detecting import outline_boxes
    from tfmedseg.io.write import require_replaceable

    corners = [options.parse_numbers(box, "--box") or [] for box in boxes]
    if overlay and overlay.resolve() == out.resolve():
        raise UsageError(f"{out}: the mask and the overlay need a file each. Rename one.")
    result = outline_boxes(
        image, corners, recipe, options.parse_numbers(pixel_size, "--pixel-size")
    )
    if overlay:
        require_replaceable(out, result.scan, overwrite=False)
        result.save_overlay(overlay)
    result.save(out)
    if as_json:
        print_json({"regions": [asdict(region) for region in result.regions]})
        return
    rows = (
        [box, f"{own.area:.1f} {own.unit}²", f"{own.longest_diameter:.1f} {own.unit}"]
        for box, own in zip(boxes, result.regions, strict=True)
    )
    print_table(["Box", "Area", "Longest diameter"], rows)
    say(f"Wrote {out}.")
