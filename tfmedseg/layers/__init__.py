"""Reusable blocks. Importing this package registers its layers with Keras."""

from tfmedseg.layers.aspp import aspp
from tfmedseg.layers.atrous import AtrousConv2D
from tfmedseg.layers.attention import CBAM, MCCBAM
from tfmedseg.layers.channel_attention import DCRA, ECA, SE
from tfmedseg.layers.detection import BoxDecoder
from tfmedseg.layers.edges import EdgeAttention, Sobel
from tfmedseg.layers.gate import PresenceGate
from tfmedseg.layers.planar import PlanarConv3D, PlanarPooling3D
from tfmedseg.layers.pyramid import GridPooling, pyramid_pooling
from tfmedseg.layers.resize import MaxUnpooling, ResizeLike, SubPixel
from tfmedseg.layers.self_attention import ChannelSelfAttention, SpatialSelfAttention
from tfmedseg.layers.warp import SpatialTransformer

__all__ = [
    "CBAM",
    "DCRA",
    "ECA",
    "MCCBAM",
    "SE",
    "AtrousConv2D",
    "BoxDecoder",
    "ChannelSelfAttention",
    "EdgeAttention",
    "GridPooling",
    "MaxUnpooling",
    "PlanarConv3D",
    "PlanarPooling3D",
    "PresenceGate",
    "ResizeLike",
    "Sobel",
    "SpatialSelfAttention",
    "SpatialTransformer",
    "SubPixel",
    "aspp",
    "pyramid_pooling",
]
