from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tfmedseg.cli import options
from tfmedseg.cli.output import print_json, print_notes, print_table, say
from tfmedseg.errors import UsageError


class Format(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    LATEX = "latex"
    CSV = "csv"


@options.with_groups
def compare(
    runs: Annotated[list[str], Argument(help="Model or cv folders, or presets; baseline first.")],
    data: Annotated[
        Path | None, Option(help="Score the runs on this. Default: what evaluate or cv stored.")
    ] = None,
    split: Annotated[str | None, Option(help="train, val, test, all or out-of-fold.")] = None,
    metric: Annotated[str | None, Option(help="dice (default), iou, hd95, asd, ...")] = None,
    class_name: Annotated[str | None, Option("--class", help="Score this class alone.")] = None,
    all_pairs: Annotated[
        bool, Option("--all-pairs", help="Test every pair, not each against the first.")
    ] = False,
    format: Annotated[Format, Option(help="Of the tables.")] = Format.TABLE,
    report: options.Report = None,
    runtime: options.RuntimeName = "auto",
    as_json: options.Json = False,
    *,
    reading: options.DataOptions,
) -> None:
    """Compare runs on the same cases. Runs that differ only by seed are pooled."""
    from tfmedseg import studies
    from tfmedseg.report.html import require_replaceable

    if as_json and format != Format.TABLE:
        raise UsageError("Give either --json or --format.")
    if not data and (runtime != "auto" or reading != options.DataOptions()):
        raise UsageError("--runtime and the data options are for scoring anew. Add --data.")
    if report:
        require_replaceable(report)
    result = studies.compare(
        runs,
        reading.load(data) if data else None,
        split=split,
        metric=metric,
        class_name=class_name,
        all_pairs=all_pairs,
        runtime=runtime,
    )
    if as_json:
        print_json(result.to_dict())
    elif format == Format.TABLE:
        for table in result.tables():
            say(table.caption)
            print_table(table.headings, table.rows)
    else:
        for line in getattr(result, format)().splitlines():
            say(line)
    print_notes(result.notes)
    if report:
        result.save_report(report, runtime)
