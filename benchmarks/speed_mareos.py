"""One method with the five learners, beside the same protocol in R.

    python benchmarks/speed_mareos.py [DATASET ...]

R needs Debian's r-cran-glmnet, r-cran-randomforest, r-cran-e1071 and r-cran-kernlab. The comparison
favours R: our command also imports, harmonizes, runs the unharmonized baseline, bootstraps and
writes its page, while R only runs the learners on the harmonized folds.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from measure import command, report

from evensite.analysis.mareos import Collection, simulate
from evensite.bids_app.resources import cores
from evensite.workflows.mareos import save_collection

MAREOS = [sys.executable, "-m", "evensite.bids_app", "mareos"]


def main(names, folder):
    data, sets, out, from_r = (folder / name for name in ("data", "sets", "out", "r.tsv"))
    simulated = simulate()
    datasets = tuple(d for d in simulated.datasets if not names or d.name in names)
    save_collection(Collection(simulated.name, datasets), data)
    run = [*MAREOS, "run", "-o", out, "--datasets", data, "--methods", "combat", "--nprocs"]
    parallel = command([*run, cores()])  # first, so that Numba's cache is filled
    ours = command([*run, 1])
    command([*MAREOS, "export", "-o", sets, "--datasets", data, "--method", "combat"])
    peer = command(["Rscript", Path(__file__).with_name("mareos_protocol.R"), data, sets, from_r])

    report(f"ComBat, five learners, {len(datasets)} datasets, one core", ours, peer, "R")
    report(f"the same on {cores()} cores", parallel)
    print(f"R's peak memory: {peer.peak_mb:.0f} MB")
    accuracies = pd.read_csv(out / "accuracies.tsv", sep="\t").query("method == 'combat'")
    both = accuracies.merge(pd.read_csv(from_r, sep="\t"), on=["dataset", "learner"])
    both["difference"] = both["accuracy_x"] - both["accuracy_y"]
    summary = both.groupby("learner").agg(
        cpu_in_r=("cpu", "sum"),
        mean_difference=("difference", "mean"),
        largest_difference=("difference", lambda values: values.abs().max()),
    )
    print("Balanced accuracy in points, ours less R's:", summary.round(2).to_string(), sep="\n")
    return ours.cpu <= peer.cpu / 2


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(sys.argv[1:], Path(temporary)))
