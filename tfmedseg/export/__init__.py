"""SavedModel and TFLite exports that take a raw image and give its mask."""

from tfmedseg.export.exporting import Export, export_model

__all__ = ["Export", "export_model"]
