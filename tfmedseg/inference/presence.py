"""Averages the answers of networks whose presence head can empty a whole image."""

import numpy as np

# A network that has learned from lesions alone rises above this somewhere, unless it is emptied.
_LEAST_PEAK = 0.1


def mean_of_present(answers: np.ndarray) -> np.ndarray:
    """From (answer, ..., row, column, class) to one answer.

    The emptied answers vote, and lose a tie. In a plain mean one of two would erase a lesion, and
    one of five would shrink it.
    """
    foreground = answers[..., 1:] if answers.shape[-1] > 1 else answers
    is_present = foreground.max(axis=(-3, -2, -1), keepdims=True) > _LEAST_PEAK
    counted = is_present | (is_present.mean(axis=0) < 0.5)
    return np.asarray(answers.mean(axis=0, where=counted))
