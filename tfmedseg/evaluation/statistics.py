"""Intervals and tests for scores that vary with both the patient and the training seed.

A table of scores has a row for each seed and a column for each case; `groups` names each case's
patient. Seeds play the part of readers in Obuchowski and Rockette's analysis of reader studies:
the variance of a mean is that between the seeds' means, plus what patients add to all seeds alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special


@dataclass(frozen=True)
class Estimate:
    """A mean, its 95% interval, and the two-sided t-test's p against a mean of 0."""

    mean: float
    low: float
    high: float
    p: float


@dataclass(frozen=True)
class PatientTests:
    """On each patient's mean over seeds and cases, so these leave training noise out.

    Attributes:
        cohens_d: The mean difference over the pooled deviation of the two sides.
        cohens_dz: Over the deviation of the paired differences.
    """

    wilcoxon_p: float
    mann_whitney_p: float
    cohens_d: float
    cohens_dz: float


def estimate_mean(scores: np.ndarray, groups: np.ndarray) -> Estimate:
    return _estimate([scores], groups)


def estimate_difference(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> Estimate:
    """Of `first` minus `second`. With a seed each and a case a patient, the paired t-test."""
    return _estimate([first, -second], groups)


def margin_of_pairs(scores: np.ndarray, pairs: np.ndarray) -> float:
    """Half the 95% interval of a mean over pairs of patients, one pair to a row of `pairs`.

    Scores that share a patient, on either side, may be alike. Where all do, nothing is known.
    """
    count, patients = len(scores), np.unique(pairs.ravel(), return_inverse=True)[1]
    holds = sparse.csr_array((np.ones(2 * count), (np.arange(count).repeat(2), patients)))
    related, residuals = (holds @ holds.T) > 0, scores - scores.mean()
    freedom = count**2 / related.nnz - 1
    if not freedom:
        return float("inf")
    spread = max(residuals @ (related @ residuals), residuals @ residuals)
    return float(special.stdtrit(freedom, 0.975) * np.sqrt(spread * (1 + 1 / freedom)) / count)


def patient_tests(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> PatientTests:
    from scipy import stats  # Half a second, which `evaluate` need not wait for.

    sizes = _patient_sums(np.ones(len(groups)), groups)
    ones, others = (_patient_sums(side.mean(axis=0), groups) / sizes for side in (first, second))
    gaps = np.round(ones - others, 12)  # Wilcoxon's ranks must not see rounding errors.
    if not gaps.any():
        return PatientTests(1.0, 1.0, 0.0, 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return PatientTests(
            float(stats.wilcoxon(gaps).pvalue),
            float(stats.mannwhitneyu(ones, others).pvalue),
            float(gaps.mean() / np.sqrt((ones.var(ddof=1) + others.var(ddof=1)) / 2)),
            float(gaps.mean() / gaps.std(ddof=1)),
        )


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction, in the order given."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return list(np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist())


def _estimate(tables: Sequence[np.ndarray], groups: np.ndarray) -> Estimate:
    """Of the sum of the tables' means. Patients are shared by the tables; seeds are not."""
    mean = float(sum(table.mean() for table in tables))
    of_patients = _variance_of_mean(np.sum([table.mean(axis=0) for table in tables], 0), groups)
    variances, freedoms = [], []
    for table in tables:
        if (seeds := len(table)) > 1:
            variances.append(table.mean(axis=1).var(ddof=1) / seeds)
            freedoms.append(seeds - 1)
            # One seed's luck on one patient is in both variances, and must count once.
            luck = sum(_variance_of_mean(row, groups) for row in table - table.mean(axis=0))
            of_patients -= luck / (seeds * (seeds - 1))
    parts = np.array([*variances, max(of_patients, 0)])
    error = float(np.sqrt(parts.sum()))
    if error < 1e-12:
        return Estimate(mean, mean, mean, float(abs(mean) < 1e-12))
    # Satterthwaite's degrees of freedom for a sum of variances.
    freedom = error**4 / (parts**2 / [*freedoms, len(np.unique(groups)) - 1]).sum()
    margin = float(special.stdtrit(freedom, 0.975)) * error
    p = float(2 * special.stdtr(freedom, -abs(mean) / error))
    return Estimate(mean, mean - margin, mean + margin, p)


def _variance_of_mean(values: np.ndarray, groups: np.ndarray) -> float:
    """Robust to a patient's cases being alike."""
    sums = _patient_sums(values - values.mean(), groups)
    return float(len(sums) * sums.var(ddof=1) / len(values) ** 2)


def _patient_sums(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(groups, return_inverse=True)[1], values)
