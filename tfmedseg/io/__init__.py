"""Files to `Scan` and masks to files."""

from tfmedseg.io.discover import Source, find_scans
from tfmedseg.io.read import read_scan
from tfmedseg.io.scan import Scan
from tfmedseg.io.write import write_mask

__all__ = ["Scan", "Source", "find_scans", "read_scan", "write_mask"]
