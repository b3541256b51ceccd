from typing import Any

from typer import Exit

from tfmedseg.cli import options
from tfmedseg.cli.output import complain, print_json, print_table, say


@options.with_groups
def inspect(
    data: options.DataFolder,
    as_json: options.Json = False,
    *,
    reading: options.DataOptions,
) -> None:
    """Show a data folder's counts, sizes, classes and problems."""
    from tfmedseg.data import inspect_dataset

    report = inspect_dataset(data, **reading.settings())
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    for problem in report["problems"]:
        complain(problem)
    raise Exit(1 if report["problems"] else 0)


def _print_report(report: dict[str, Any]) -> None:
    from tfmedseg.io.scan import describe_shape

    if report["cases"]:
        print_table(
            ["Split", "Cases", "Patients or groups", "Empty masks"],
            [[name, *counts.values()] for name, counts in report["splits"].items()],
        )
        print_table(
            ["Class", "Mask values", "Cases"],
            [[c["name"], ", ".join(c["values"]), c["cases"]] for c in report["classes"]],
        )
        kinds = ", ".join(f"{count} {kind}s" for kind, count in report["kinds"].items())
        sizes = ", ".join(f"{name} {describe_shape(s)}" for name, s in report["sizes"].items())
        spacing = " x ".join(f"{step:.3g}" for step in report["pixel_size_mm"] or ())
        say(f"{kinds}, {_channels(report)}: {sizes}")
        say(f"Pixel size: {f'{spacing} mm (median)' if spacing else 'not known'}")
        say(f"Images that repeat another: {report['repeated_images']}")
    for note in report["notes"]:
        say(f"Note: {note}")
    say(f"Problems: {len(report['problems']) or 'none'}")


def _channels(report: dict[str, Any]) -> str:
    if report["sequences"]:
        return " + ".join(report["sequences"])
    if report["channels"] == 1:
        return "grey"
    return f"{report['channels']} unnamed sequences" if "volume" in report["kinds"] else "colour"
