"""Writes that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tfmedseg.errors import InputError

TEMPORARY_PREFIX = ".tfmedseg-"


@contextmanager
def atomic_file(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends; `durable` survives power loss."""
    with _writing(path) as temporary:
        unnamed = _open_unnamed(path.parent)
        with unnamed or temporary.open("w+b") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
            if unnamed:
                _name(file, temporary if os.path.lexists(path) else path)
        if temporary.exists():
            temporary.replace(path)


def write_bytes(path: Path, content: bytes, durable: bool = False) -> None:
    with atomic_file(path, durable) as file:
        file.write(content)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """For libraries that write a file or folder by name: a name that becomes `path` at the end."""
    with _writing(path) as temporary:
        yield temporary
        temporary.replace(path)


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    temporary = path.with_name(TEMPORARY_PREFIX + secrets.token_hex(6) + path.suffix)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}). Free some space, or choose "
            "another place."
        ) from error
    finally:
        if os.path.isdir(temporary):
            shutil.rmtree(temporary)
        elif os.path.exists(temporary):
            temporary.unlink()


def _open_unnamed(folder: Path) -> BinaryIO | None:
    """On Linux a file can exist without a name, so that even a kill leaves nothing behind."""
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    except (AttributeError, OSError):
        return None


def _name(file: BinaryIO, path: Path) -> None:
    descriptors = os.open("/proc/self/fd", os.O_RDONLY)
    try:
        os.link(str(file.fileno()), path, src_dir_fd=descriptors)
    finally:
        os.close(descriptors)
