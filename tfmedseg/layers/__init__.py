"""Reusable blocks. Importing this package registers its layers with Keras."""

from tfmedseg.layers.aspp import aspp
from tfmedseg.layers.attention import CBAM, MCCBAM
from tfmedseg.layers.edges import EdgeAttention, Sobel
from tfmedseg.layers.gate import PresenceGate
from tfmedseg.layers.resize import ResizeLike

__all__ = ["CBAM", "MCCBAM", "EdgeAttention", "PresenceGate", "ResizeLike", "Sobel", "aspp"]
