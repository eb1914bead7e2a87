"""The benchmark's commands, and one method with the five learners beside the same protocol in R.

R needs Debian's r-cran-glmnet, r-cran-randomforest, r-cran-e1071 and r-cran-kernlab. The comparison
favours R: our command also imports, harmonizes, runs the unharmonized baseline, bootstraps and
writes its page, while R only runs the learners on the harmonized folds.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from measure import SEED, call, command, feature, report, run_parts

from evensite.analysis.mareos import run_benchmark, simulate
from evensite.methods.harmonize import CovAlign

PROTOCOL = Path(__file__).resolve().with_name("mareos_protocol.R")


def protocol(folder):
    data, sets, out, from_r = (folder / name for name in ("data", "sets", "out", "r.tsv"))
    feature("mareos simulate", ["mareos", "simulate", "-o", data, "--random-seed", SEED], data)
    export = ["mareos", "export", "-o", sets, "--datasets", data, "--method", "combat"]
    feature("mareos export, ComBat", export, sets)
    peer = shutil.which("Rscript") and command(["Rscript", PROTOCOL, data, sets, from_r])
    run = ["mareos", "run", "-o", out, "--datasets", data, "--methods", "combat", "--nprocs"]
    feature("mareos run, ComBat, five learners, one core", [*run, 1], out, peer, "R")
    report("  on two cores", command(["evensite", *run, 2]))
    if peer:
        _compare(pd.read_csv(out / "accuracies.tsv", sep="\t"), pd.read_csv(from_r, sep="\t"))


def _compare(ours, theirs):
    both = ours.query("method == 'combat'").merge(theirs, on=["dataset", "learner"])
    both["difference"] = both["accuracy_x"] - both["accuracy_y"]
    summary = both.groupby("learner").agg(
        cpu_in_r=("cpu", "sum"),
        mean_difference=("difference", "mean"),
        largest_difference=("difference", lambda values: values.abs().max()),
    )
    print("Balanced accuracy in points, ours less R's:", summary.round(2).to_string(), sep="\n")


def own_table(folder):
    random = np.random.default_rng(SEED)
    for rows in (200, 2000):
        sites = np.arange(rows) % 4
        values = random.normal(size=(rows, 150)) + random.normal(0, 0.5, (4, 150))[sites]
        table, out = folder / f"{rows}.csv", folder / f"out{rows}"
        pd.DataFrame(values).add_prefix("edge").assign(site=sites).to_csv(table, index=False)
        words = ["mareos", "run", "-o", out, "--from", table, "--methods", "combat", "--nprocs", 1]
        feature(f"mareos run --from, ComBat, five learners, {rows} rows", words, out)


def python(_):
    report("simulate", call(lambda: simulate(seed=SEED)))
    collection = simulate(seed=SEED)
    cost = call(lambda: run_benchmark(collection, {"mine": CovAlign()}, ["svm"], nprocs=1))
    report("run_benchmark, CovAlign, one learner", cost)


if __name__ == "__main__":
    run_parts(protocol, own_table, python)
