"""The demo from a cold Numba cache: its cost, and whether it finds what was planted."""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd
from measure import command, report


def check(group):
    effects = pd.read_csv(group / "site_effects.tsv", sep="\t")
    edges = effects.pivot(index=["atlas", "measure", "n_edges"], columns="stage")["n_significant"]
    links = pd.read_csv(group / "network_associations.tsv", sep="\t")
    age = links.query("variable == 'age' and metric == 'dmn_connectivity'")
    rho = age.pivot(index=["atlas", "measure"], columns="stage")["rho"]
    flagged = pd.read_csv(group / "quality_outliers.tsv", sep="\t")
    print("Edges with a site effect", edges, "Age against DMN connectivity", rho.round(2), sep="\n")
    print("Flagged:", *flagged["bids_name"].unique())
    return (
        edges["raw"].min() > 100
        and edges["harmonized"].max() <= 5
        and rho["harmonized"].xs("pearsoncorrelation", level="measure").max() < -0.6
        and (rho["harmonized"] < rho["raw"] + 0.05).all()
        and "sub-04_task-rest_bold" in set(flagged["bids_name"])
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NUMBA_CACHE_DIR"] = f"{scratch}/numba"
        folder = Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/demo")
        report(
            "evensite demo", command([Path(sys.executable).with_name("evensite"), "demo", folder])
        )
        sys.exit(0 if check(folder / "out/group") else "The demo missed what was planted.")
