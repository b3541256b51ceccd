"""The pixel size that OME-TIFF and ImageJ keep in a TIFF's description."""

import re

_MICRONS = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
_IMAGEJ_UNITS = ("nm", "mm", "cm", "um", "µm", "\\u00B5m", "micron", "microns")


def described_microns(description: str, axis: str, resolution: float = 0) -> float:
    """Along "x" or "y"; 0 where it says nothing. ImageJ gives the unit of `resolution`."""
    if description.startswith("ImageJ="):
        unit = dict(re.findall(r"(\w+)=(.*)", description)).get("unit")
        return _MICRONS.get(unit, 1) / resolution if resolution and unit in _IMAGEJ_UNITS else 0
    name = f"PhysicalSize{axis.upper()}"
    ome = dict(re.findall(r'(\w+)="([^"]*)"', description)[::-1])
    try:
        return float(ome[name]) * _MICRONS.get(ome.get(f"{name}Unit", ""), 1)
    except (KeyError, ValueError):
        return 0
