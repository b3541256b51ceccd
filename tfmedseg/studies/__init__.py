"""Cross-validation, tuning and fair comparison, on one machine or many."""

from tfmedseg.studies.comparing import compare
from tfmedseg.studies.comparison import Comparison
from tfmedseg.studies.cross_validation import CrossValidation, cross_validate
from tfmedseg.studies.search_space import Range
from tfmedseg.studies.tuning import Trial, Tuning, tune

__all__ = [
    "Comparison",
    "CrossValidation",
    "Range",
    "Trial",
    "Tuning",
    "compare",
    "cross_validate",
    "tune",
]
