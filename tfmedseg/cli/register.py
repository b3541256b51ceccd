from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from tfmedseg.cli import options
from tfmedseg.cli.output import complain, print_json, print_notes, say
from tfmedseg.errors import InputError, UsageError

if TYPE_CHECKING:
    from tfmedseg.registration import Atlases, Registrar


@options.with_groups
def register(
    moving: Annotated[Path, Argument(help="The volume to warp; with --atlases, a data folder.")],
    fixed: Annotated[Path, Argument(help="The volume to match; with --atlases, also a folder.")],
    out: Annotated[Path, Option(help="The folder for the results.")],
    model: Annotated[str, Option(help=options.MODEL_HELP)] = "hippocampus-registration",
    labels: Annotated[Path | None, Option(help="MOVING's label map, to carry over.")] = None,
    atlases: Annotated[
        bool, Option("--atlases", help="Segment FIXED by the vote of MOVING's labelled volumes.")
    ] = False,
    split: Annotated[str | None, Option(help="The atlases to use; by default all.")] = None,
    runtime: options.RuntimeName = "auto",
    as_json: options.Json = False,
    *,
    reading: options.DataOptions,
) -> None:
    """Warp one volume onto another, or segment volumes with many atlases."""
    from tfmedseg.registration import Atlases, Registrar

    if atlases and labels:
        raise UsageError("Atlases bring their own labels. Leave out --labels or --atlases.")
    if not atlases and (split or reading != options.DataOptions()):
        raise UsageError(
            "--split and the data options describe a folder of atlases. Add --atlases."
        )
    registrar = Registrar.load(model, runtime)
    if atlases:
        report = _segment(Atlases(reading.load(moving), registrar, split or "all"), fixed, out)
        lines = [
            f"{mask['file']}: {mask['atlases']} atlases, {mask['folded']:.3%} folded voxels."
            for mask in report["masks"]
        ]
    else:
        report = _warp(registrar, moving, fixed, labels, out)
        lines = [f"Wrote {path}." for path in report["files"].values()]
        lines.append(f"Folded voxels: {report['folded']:.3%}.")
    if as_json:
        print_json(report)
    else:
        for line in lines:
            say(line)
    raise Exit(1 if report.get("errors") else 0)


def _warp(
    registrar: "Registrar", moving: Path, fixed: Path, labels: Path | None, out: Path
) -> dict[str, Any]:
    from tfmedseg.io.discover import strip_suffix

    result = registrar.register(moving, fixed, labels)
    name = "_to_".join(strip_suffix(path.absolute().name) for path in (moving, fixed))
    return {"files": result.save(out / name), "folded": result.folded}


def _segment(atlases: "Atlases", fixed: Path, out: Path) -> dict[str, Any]:
    from tfmedseg.io import find_scans

    masks: dict[Path, dict[str, Any]] = {}
    errors = []
    sources = find_scans(fixed, skip=out)
    if not sources:
        raise InputError(f"{fixed}: there is no scan in this folder. Check the path.")
    for source in sources:
        path = out / f"{source.stem}.nii.gz"
        try:
            if path in masks:
                raise InputError(f"{source.files[0]}: {path} is another input's mask. Rename one.")
            vote = atlases.segment(source)
            vote.save(path)
        except InputError as error:
            complain(error)
            errors.append(str(error))
            continue
        if vote.left_out:
            names = ", ".join(vote.left_out)
            print_notes([f"{source.name} is an atlas itself, so these did not vote: {names}."])
        masks[path] = {"file": path, "atlases": vote.atlases, "folded": vote.folded}
    return {"masks": list(masks.values()), "errors": errors}
