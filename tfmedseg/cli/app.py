"""The list of commands."""

from typing import Annotated

import typer

from tfmedseg import __version__
from tfmedseg.cli.compare import compare
from tfmedseg.cli.cv import cv
from tfmedseg.cli.demo import demo
from tfmedseg.cli.evaluate import evaluate
from tfmedseg.cli.export import export
from tfmedseg.cli.inspect import inspect
from tfmedseg.cli.listing import list_models
from tfmedseg.cli.outline import outline
from tfmedseg.cli.predict import predict
from tfmedseg.cli.register import register
from tfmedseg.cli.train import train
from tfmedseg.cli.tune import tune

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find and outline tumours in medical images. For research, not diagnosis."""


app.command()(demo)
app.command("list")(list_models)
for command in (inspect, train, predict, evaluate, export, outline, compare, cv, tune, register):
    app.command()(command)
