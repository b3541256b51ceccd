"""Deformable registration of volumes, and multi-atlas segmentation. It loads no Keras."""

from tfmedseg.registration.atlases import Atlases, Vote
from tfmedseg.registration.registrar import Registrar, register
from tfmedseg.registration.result import Registration
from tfmedseg.registration.scoring import evaluate_registration, score_table

__all__ = [
    "Atlases",
    "Registrar",
    "Registration",
    "Vote",
    "evaluate_registration",
    "register",
    "score_table",
]
