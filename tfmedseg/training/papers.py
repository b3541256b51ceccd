"""Each segmentation paper's own training settings."""

from dataclasses import replace

from tfmedseg.data import Augmentation
from tfmedseg.training.recipes import Recipe

_AS_PUBLISHED = Recipe(
    size=(256, 256),
    loss_options={},
    learning_rate=1e-4,
    weight_decay=0,
    beta_2=0.999,
    frozen_stride=0,
    augmentation=Augmentation(upright=False, zoom=1, stretch=1, shift=0, appearance=0),
    patches=False,
)
_BAS_SEGNET = replace(
    _AS_PUBLISHED,
    epochs=200,
    batch_size=16,
    loss_options={"inner_boundary": True},
    weight_decay=0.01,
    schedule="constant",
)
_MC_CBAM = replace(_AS_PUBLISHED, epochs=50, loss="TverskyDiceLoss", schedule="plateau")
_ECE_NET = replace(
    _AS_PUBLISHED,
    size=(64, 64),
    patches=True,
    epochs=50,
    loss="FocalLoss",
    loss_options={"gamma": 0},
    learning_rate=1e-3,
    schedule="constant",
)
_MCRIP = replace(
    _AS_PUBLISHED,
    patches=None,
    epochs=50,
    batch_size=2,
    loss="HybridLoss",
    learning_rate=1e-3,
    schedule="halving",
)

PAPER_RECIPES = {
    **dict.fromkeys(("bas-segnet", "bas-segnet-small", "bas-segnet-atto"), _BAS_SEGNET),
    **dict.fromkeys(("mc-cbam-unet", "unet", "segnet", "pspnet"), _MC_CBAM),
    **dict.fromkeys(("ece-net", "ins-net", "fgdc-net", "acf-net"), _ECE_NET),
    **dict.fromkeys(("mcrip-unet", "rspu-net", "ump-unet"), _MCRIP),
}
