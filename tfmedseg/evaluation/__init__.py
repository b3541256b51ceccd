"""Per-case scores and their statistics."""

from tfmedseg.evaluation.scoring import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
