from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from tfmedseg.cli import options
from tfmedseg.cli.output import complain, print_json, print_table, say

_MOST_ROWS = 20


@options.with_groups
def predict(
    inputs: Annotated[list[Path], Argument(help="Images, volumes, slides, or folders of them.")],
    model: Annotated[str, Option(help=options.MODEL_HELP)],
    out: Annotated[Path, Option(help="The folder for masks and regions.csv.")],
    overlay: Annotated[bool, Option("--overlay", help="Also draw each mask on its image.")] = False,
    formats: Annotated[
        list[str] | None,
        Option("--format", help="png, nifti, dicom-seg or geojson; repeatable."),
    ] = None,
    pixel_size: Annotated[str | None, Option(help="In mm, in place of the files' own.")] = None,
    melanoma: Annotated[
        bool, Option("--melanoma", help="Also outline the regions that tumour nuclei fill.")
    ] = False,
    ray: options.Ray = None,
    as_json: options.Json = False,
    *,
    running: options.ModelOptions,
) -> None:
    """Write a mask for each image, at the image's own size, and a table of regions."""
    from tfmedseg.inference import Segmenter
    from tfmedseg.inference.batch import BatchJob
    from tfmedseg.inference.progress import with_bar
    from tfmedseg.io.scan import spacing_from
    from tfmedseg.io.signature import REGIONS_FILE

    spacing = options.parse_numbers(pixel_size, "--pixel-size")
    how: dict[str, Any] = running.settings()
    segmenter = Segmenter.load(model, **how)
    info = segmenter.info
    if spacing is not None:
        spacing_from(spacing, info.preprocessing.rank)
    if melanoma:
        from tfmedseg.inference.melanoma import require_melanoma_model

        names = info.class_names if info.splits_nuclei else ()
        require_melanoma_model(names, spacing or info.preprocessing.spacing)
    job = BatchJob(inputs, out, info, formats or (), overlay, melanoma, progress=not as_json)
    if ray:
        from tfmedseg.studies.cluster import predict_on_cluster

        outcomes = predict_on_cluster(job, model, ray, spacing, **how)
    else:
        outcomes = job.outcomes(segmenter, range(len(job.sources)), spacing)
    errors, done = [str(problem) for problem in job.problems], 0
    regions: list[dict[str, Any]] = []
    counts: list[dict[str, Any]] = []
    for error in errors:
        complain(error)
    total = len(job.sources)
    for outcome in with_bar(job.record(outcomes), "Segmenting", total, total >= _MOST_ROWS):
        if outcome.error:
            errors.append(str(outcome.error))
            complain(outcome.error)
        done += not outcome.error
        if info.splits_nuclei:
            counts += [{"image": outcome.name, "nuclei": outcome.counts}] * (not outcome.error)
        elif as_json or len(regions) <= _MOST_ROWS:
            regions += [{"image": outcome.name, **asdict(region)} for region in outcome.regions]
    if as_json:
        print_json({"done": done, "errors": errors, "regions": regions, "counts": counts})
    elif done:
        if counts:
            _print_counts(counts[:_MOST_ROWS], info.class_names[1:])
        elif regions:
            headings = ["Image", "Class", "Size", "Longest diameter", "Confidence"]
            print_table(headings, map(_row, regions[:_MOST_ROWS]))
        found = (
            f"All regions are in {out / REGIONS_FILE}."
            if regions or counts
            else "Nothing was found."
        )
        say(f"Wrote masks for {done} of {done + len(errors)} inputs to {out}. {found}")
    raise Exit(1 if errors else 0)


def _print_counts(counts: list[dict[str, Any]], classes: Sequence[str]) -> None:
    def cells(own: dict[str, Any]) -> list[str]:
        found = [own["nuclei"][name] for name in classes]
        return [f"{n} ({n / max(sum(found), 1):.0%})" if classes[1:] else str(n) for n in found]

    print_table(["Nuclei in", *classes], ([own["image"], *cells(own)] for own in counts))


def _row(region: dict[str, Any]) -> list[str]:
    is_measured = region["unit"] != "px"
    if "volume" in region:
        size = f"{region['volume']:.2f} ml" if is_measured else f"{region['volume']:.0f} voxels"
    else:
        size = f"{region['area']:.1f} {region['unit']}{'²' * is_measured}"
    return [
        region["image"] + (f" frame {region['frame']}" if region.get("frame") else ""),
        region["class_name"],
        size,
        f"{region['longest_diameter']:.1f} {region['unit']}",
        f"{region['confidence']:.2f}",
    ]
