"""Joins a Ray cluster, or starts one that keeps to this machine."""

import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from tfmedseg.errors import InputError, UsageError

LOCAL = "local"
# Keeps other users of this machine out. Ray reads it once in a process.
_TOKEN = secrets.token_hex()
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": "ERROR"}


def require_ray() -> None:
    if not find_spec("ray"):
        raise UsageError("This needs Ray. In tfmedseg's folder, run: pip install '.[ray]'")


@contextmanager
def session(address: str) -> Iterator[Any]:
    """Gives the `ray` module, connected. A caller's own connection is used, and left open."""
    require_ray()
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield sys.modules["ray"]
        return
    with ExitStack() as stack:
        home = os.path.expanduser("~")
        options = stack.enter_context(_private()) if address == LOCAL else {}
        import ray

        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints lost nodes among results.
        stack.callback(ray.shutdown)
        try:
            host, _, port = address.rpartition(":")
            if port.isdigit() and "/" not in host:  # Ray itself would wait for minutes.
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            ray.init(address, **options, **_QUIET)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{address}: Ray cannot be used ({cause}). Check --ray.") from error
        os.environ["HOME"] = home
        yield ray


@contextmanager
def _private() -> Iterator[dict[str, Any]]:
    """The environment and the options of a head node that contacts nothing else."""
    with tempfile.TemporaryDirectory(prefix="tfmedseg-") as home:
        # Even with usage reports off, a head asks three clouds' metadata services where it runs,
        # unless it finds a cluster's configuration in its home folder.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        for_workers = {"env_vars": {"HOME": os.path.expanduser("~")}}
        variables = {
            "HOME": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this means loopback only.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": _TOKEN,
        }
        with patch.dict(os.environ, variables):
            yield {"include_dashboard": False, "runtime_env": for_workers}
