"""Harmonizers on simulated tables, against neuroCombat on one thread (1 CPU-minute, 3 GB)."""

import contextlib
import io
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import DATA, call, command, report
from neuroCombat import neuroCombat

from evensite.methods.harmonize import ComBat, CovAlign, CovBat, LongitudinalComBat

PEER_SCRIPT = """
import sys, pandas as pd
from neuroCombat import neuroCombat
table = pd.read_csv(sys.argv[1])
names = table.columns.drop(["sub_id", "age", "sex", "site"])
result = neuroCombat(table[names].T, table[["site", "sex", "age"]], "site", ["sex"], ["age"])
table[names] = result["data"].T
table.to_csv(sys.argv[2], index=False)
"""


def simulated(n_scans, n_features):
    random = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "site": np.arange(n_scans) % 4,
            "age": random.uniform(18, 65, n_scans),
            "sex": random.integers(0, 2, n_scans),
            "group": random.integers(0, 2, n_scans),
        }
    )
    values = random.standard_normal((n_scans, n_features))
    for site in range(4):
        values[site::4] *= random.uniform(0.7, 1.4, n_features)
        values[site::4] += random.normal(0, 0.5, n_features)
    return values, people


def ours(model, values, people):
    metadata = {"sites": people["site"], "covariates": people.drop(columns="site")}
    return call(partial(model.fit_transform, values, **metadata, participants=people.index // 2))


def peer(values, people, **options):
    by_feature = np.ascontiguousarray(values.T)
    run = partial(neuroCombat, by_feature, people, "site", ["sex", "group"], ["age"], **options)
    with contextlib.redirect_stdout(io.StringIO()):
        return call(run, memory=False)


def arrays():
    for shape in ((1000, 150), (228, 46_971)):
        values, people = simulated(*shape)
        ours(ComBat(), values, people)  # so that neither side is timed on memory it never touched
        report(
            f"ComBat {shape}", ours(ComBat(), values, people), peer(values, people), "neuroCombat"
        )
        for model in (CovBat(), CovAlign(), LongitudinalComBat()):
            report(f"{type(model).__name__} {shape}", ours(model, values, people))

    values, people = simulated(2280, 46_971)
    # In a virtual machine, mapping the output's memory takes anything from 0.05 to 1.5 s.
    cost = min((ours(ComBat(), values, people) for _ in range(4)), key=lambda cost: cost.cpu)
    report(
        f"ComBat {values.shape}, peak {1e6 * cost.peak_mb / values.nbytes:.2f} x the input", cost
    )

    values, people = simulated(228, 2000)
    cost, theirs = (
        ours(ComBat(parametric=False), values, people),
        peer(values, people, parametric=False),
    )
    report(f"Non-parametric ComBat {values.shape}", cost, theirs, "neuroCombat")


def commands():
    if (table := DATA / "tables" / "fcon1000.csv").exists():
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "harmonized.csv"
            program = Path(sys.executable).with_name("evensite")
            words = [program, "harmonize", table, "-o", output, "--keep", "age", "sex"]
            theirs = command([sys.executable, "-c", PEER_SCRIPT, table, output])
            report(
                "evensite harmonize --no-report, FCON1000",
                command([*words, "--no-report"]),
                theirs,
                "a neuroCombat script",
            )
            report("evensite harmonize, FCON1000", command(words))


if __name__ == "__main__":
    commands()  # first, since a child's peak memory starts from this process's
    arrays()
