"""The `tfmedseg` command. Each subcommand loads what it needs only when it runs."""

import os
import sys
import warnings

from tfmedseg.cli.app import app
from tfmedseg.cli.output import complain
from tfmedseg.errors import TfmedsegError, UsageError

DEBUG_VARIABLE = "TFMEDSEG_DEBUG"


def main() -> None:
    if not os.environ.get(DEBUG_VARIABLE):
        _silence_libraries()
    try:
        app(prog_name="tfmedseg")
    except TfmedsegError as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        complain(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        complain(
            f"{error.filename or 'A file'}: {error.strerror or error}. Check the path and disk."
        )
        sys.exit(1)


def _silence_libraries() -> None:
    """TensorFlow, LiteRT and libpng write straight to descriptor 2; Python gets a copy of it.

    Warnings go too, since pydicom's quote header values.
    """
    import logging

    sys.stderr = open(os.dup(2), "w", buffering=1, errors="backslashreplace")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    warnings.simplefilter("ignore")
    warnings.showwarning = lambda *_, **__: None
    logging.disable(logging.ERROR)
