"""Accuracy of the group level on ABIDE, through the command line, against its peers' results."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from group_data import EVENSITE, write_abide
from measure import DATA, command
from neuroCombat import neuroCombat

from evensite.methods.connectome import wavelet_coherence

PEARSON = "measure == 'pearsoncorrelation'"


def coherence_error():
    series = np.loadtxt(DATA / "oracles" / "wtc_input_NYU_0050952_tr2.tsv")
    expected = np.loadtxt(DATA / "oracles" / "wtc_expected_0.01-0.08Hz.tsv")
    return np.abs(wavelet_coherence(series, 2.0) - expected).max()


def checks(bids, out):
    """Each is a name, the value measured, and the most that it may be."""
    expected = json.loads((DATA / "abide" / "expected.json").read_text())
    yield "Coherence against Grinsted's routines, largest error", coherence_error(), 0.005

    def read(name):
        return pd.read_csv(out / "group" / f"{name}.tsv", sep="\t")

    write_abide(bids)
    command([*EVENSITE, bids, out, "participant"])
    command([*EVENSITE, bids, out, "group"])
    before, after = read("site_effects").query(PEARSON)["n_significant"]
    departure = abs(before / expected["significant_edges_raw"] - 1)
    yield f"{before} edges with a site effect before; relative departure", departure, 0.01
    yield "Edges with a site effect after", after, 5
    tests = read("network_site_tests").query("stage == 'harmonized'")
    unadjusted, adjusted = (tests[["q", "q_adjusted"]] < 0.05).sum()
    yield (
        f"Of {len(tests)} measures, with a site effect on residuals (unadjusted: {unadjusted})",
        adjusted,
        0,
    )

    table = pd.read_csv(bids / "participants.tsv", sep="\t")
    table = table[~table["participant_id"].isin(expected["participants_with_a_flat_region"])]
    table = table.sort_values("participant_id", ignore_index=True)
    command([*EVENSITE, bids, out, "group", "--participant-label", *table["participant_id"]])
    edges = np.load(next(out.glob("group/connectomes/*pearson*_edges.npz")))
    for stage in ("raw", "harmonized"):
        error = np.abs(edges[stage][0, :5] - expected[f"first_edges_{stage}"]).max()
        yield f"Complete participants: stored {stage} edges, largest error", error, 1e-4
    design = table[["site", "age", "sex", "group"]]
    peer = neuroCombat(edges["raw"].T.astype(float), design, "site", ["sex", "group"], ["age"])
    error = np.abs(edges["harmonized"] - peer["data"].T).max()
    yield "Complete participants: every edge against neuroCombat", error, 1e-4
    efficiency = read("network_measures").query(PEARSON)["global_efficiency"].iloc[0]
    yield (
        "Global efficiency against bctpy",
        abs(efficiency - expected["first_global_efficiency_raw"]),
        1e-4,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        results = list(checks(Path(scratch, "bids"), Path(scratch, "out")))
    for name, value, most in results:
        print(f"{name:<66} {value:10.2g}  at most {most:<6g} {'ok' if value <= most else 'MISSED'}")
    sys.exit(not all(value <= most for _, value, most in results))
