"""The MAREoS benchmark of Solanes et al. 2023: how much of the site does a harmonizer remove?"""

from evensite.analysis.mareos.accuracy import balanced_accuracy, multisite_accuracy
from evensite.analysis.mareos.benchmark import Benchmark, run_benchmark
from evensite.analysis.mareos.datasets import Collection, Dataset
from evensite.analysis.mareos.formulas import (
    corrected_accuracy,
    effectiveness,
    relative_accuracy_change,
)
from evensite.analysis.mareos.generator import simulate

__all__ = [
    "Benchmark",
    "Collection",
    "Dataset",
    "balanced_accuracy",
    "corrected_accuracy",
    "effectiveness",
    "multisite_accuracy",
    "relative_accuracy_change",
    "run_benchmark",
    "simulate",
]
