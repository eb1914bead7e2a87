"""The regenerated benchmark against the paper's accuracies, and CovAlign against its targets.

python benchmarks/validate_mareos.py [--seeds N ...] [--nprocs N] [--destroyers]
"""

import argparse
import sys

import numpy as np
import pandas as pd

from evensite.analysis.mareos import Collection, run_benchmark, simulate
from evensite.analysis.mareos.learners import LEARNERS

# Balanced accuracy without harmonization, from Tables 1 to 6 of Solanes et al. 2023.
PAPER = pd.DataFrame.from_dict(
    {
        "eos_simple1": [74, None, 77, 78, 78],
        "eos_simple2": [75, None, 75, 75, 75],
        "true_simple1": [73, None, 74, 72, 71],
        "true_simple2": [82, None, 84, 83, 81],
        "eos_interaction1": [63, 80, 82, 73, None],
        "eos_interaction2": [66, 85, 86, 87, None],
        "true_interaction1": [64, 81, 84, 73, 65],
        "true_interaction2": [60, 76, 77, 67, 62],
    },
    orient="index",
    columns=list(LEARNERS),
    dtype=float,
).stack().dropna().rename_axis(["dataset", "learner"])  # fmt: skip


class Destroyer:
    """Returns noise in place of the data."""

    def fit(self, X, sites, covariates):
        self.rng = np.random.default_rng(X.view(np.uint64)[:, 0])

    def transform(self, X, sites, covariates):
        return self.rng.standard_normal(X.shape)


def check(name, value, least=-np.inf, most=np.inf):
    met = bool(least <= value <= most)
    target = f"at least {least}" if most == np.inf else f"at most {most}"
    print(f"{'met   ' if met else 'MISSED'} {name:<72}{value:7.1f}  ({target})")
    return met


def targets(scores, accuracies):
    mean = scores.groupby(["method", "effect", "learner"]).mean(numeric_only=True)
    accuracy = accuracies.groupby(["method", "dataset", "learner"])["accuracy"].mean()
    shown = ["effectiveness", "degradation", "degradation_unlimited", "site_change_unlimited"]
    print(mean[shown].dropna(how="all").drop("none").round(1).to_string())
    print(accuracy.unstack().round(1).to_string())
    unscored = scores[(scores["method"] == "covalign") & (scores["status"] != "scored")]
    print("Seeds without a score:", unscored.groupby(["effect", "learner"]).size(), sep="\n")

    removed, degraded = mean["effectiveness"], mean["degradation"]
    each_seed = accuracies.query("method == 'none'").join(
        PAPER.rename("paper"), on=PAPER.index.names
    )
    print(
        f"Largest gap on one seed: {(each_seed['accuracy'] - each_seed['paper']).abs().max():.1f}"
    )
    gap = (accuracy["none"] - PAPER).abs().max()
    yield check("largest gap to the paper's unharmonized accuracies", gap, most=5)
    yield check("ComBat, simple, lasso", removed["combat", "simple", "lasso"], 95)
    value = removed["combat", "complex", "lasso-interactions"]
    yield check("ComBat, complex, lasso-interactions", value, most=15)
    for method in ("none", "combat"):
        value = accuracy[method, "eos_nongaussian1", "random-forest"]
        yield check(
            f"{method}, random forest's accuracy on the non-Gaussian site effect", value, 60
        )
    complex_targets = {"lasso-interactions": 90, "random-forest": 80, "svm": 80}
    simple_targets = dict.fromkeys(LEARNERS, 95)
    for effect, wanted in (("complex", complex_targets), ("simple", simple_targets)):
        for learner, least in wanted.items():
            name = f"CovAlign, {effect}, {learner}"
            yield check(name, removed["covalign", effect, learner], least)
            extra = degraded["covalign", effect, learner] - degraded["combat", effect, learner]
            yield check(f"{name}: degradation above ComBat's", extra, most=3)
    lowest = accuracy["covalign"].filter(like="eos_").min()
    yield check("CovAlign, lowest accuracy of any learner on any site-only dataset", lowest, 47)


def destroyers(nprocs):
    """Twenty seeds, with the learners whose gain from complex effects is least above noise."""
    credits = 0
    for seed in range(1, 21):
        simulated = simulate(seed)
        firsts = tuple(d for d in simulated.datasets if d.name.endswith("1"))
        result = run_benchmark(
            Collection(simulated.name, firsts),
            {"noise": Destroyer()},
            ["lasso", "svm", "gaussian-process"],
            seed,
            nprocs,
        )
        assert not result.failures, result.failures
        credits += result.scores["effectiveness"].count()
    return check("scores given to a method that returns noise, in 20 seeds", credits, most=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(1001, 1006))
    parser.add_argument("--nprocs", type=int, default=1)
    parser.add_argument("--destroyers", action="store_true", help="run that check instead")
    args = parser.parse_args()
    if args.destroyers:
        return destroyers(args.nprocs)
    methods = ["none", "combat", "covalign"]
    results = [run_benchmark(simulate(s), methods, seed=s, nprocs=args.nprocs) for s in args.seeds]
    scores = pd.concat(result.scores for result in results)
    accuracies = pd.concat(result.accuracies for result in results)
    return False not in list(targets(scores, accuracies))


if __name__ == "__main__":
    sys.exit(not main())
