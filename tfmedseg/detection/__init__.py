"""Detectors as Keras models. All give the raw output that `tfmedseg.box_geometry` lays out."""

from tfmedseg.detection.kerascv import KerasCVYOLOv8
from tfmedseg.detection.loss import DetectionLoss
from tfmedseg.detection.metric import AveragePrecision
from tfmedseg.detection.yolo11 import YOLO11m, YOLO11n, YOLO11s

__all__ = ["AveragePrecision", "DetectionLoss", "KerasCVYOLOv8", "YOLO11m", "YOLO11n", "YOLO11s"]
