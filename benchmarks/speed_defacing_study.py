"""The cost of `evensite defacing-bias` and of `evensite rate`, on simulated tables.

    python benchmarks/speed_defacing_study.py

The peer of the rating tests is R's lme4, if `Rscript` is on PATH; it must then have that package.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import call, command, report
from validate_defacing_study import simulated_metrics, simulated_ratings

from evensite.analysis.defacing.mixed import likelihood_ratio_test
from evensite.bids_app.rating_service import create_app
from evensite.dataset.rating_pages import Page
from evensite.dataset.rating_store import RatingStore, create_study

LME4 = """
suppressMessages(library(lme4)); d <- read.csv(commandArgs(TRUE)[1])
test <- function() {
  null <- lmer(rating ~ 1 + (1 | subject) + (1 | rater), d, REML = FALSE)
  full <- lmer(rating ~ defaced + (1 | subject) + (1 | rater), d, REML = FALSE)
  anova(null, full)$Chisq[2]
}
cat(test(), system.time(test())[["user.self"]])
"""


def ratings(folder, rng, pairs):
    cube = simulated_ratings(rng, pairs, 0.05)
    cube[rng.random(cube.shape) < 0.02] = np.nan
    subject, rater, defaced = np.nonzero(np.isfinite(cube))
    columns = {"subject": subject, "rater": rater, "defaced": defaced}
    table = folder / "ratings.csv"
    pd.DataFrame(columns | {"rating": cube[subject, rater, defaced]}).to_csv(table, index=False)
    whole = command(["evensite", "defacing-bias", "--ratings", table, "-o", folder / "out"])
    report(f"defacing-bias, ratings of {pairs} participants", whole)
    ours = call(lambda: likelihood_ratio_test(cube))
    report("  its likelihood-ratio test alone", ours)
    if shutil.which("Rscript"):
        script = folder / "lme4.R"
        script.write_text(LME4)
        answer = subprocess.run(["Rscript", script, table], capture_output=True, check=True)
        statistic, seconds = map(float, answer.stdout.split())
        print(
            f"  lme4: {seconds:.2f} CPU-s, ratio {seconds / ours.cpu:.1f}; "
            f"statistic {statistic:.4f}, ours {likelihood_ratio_test(cube).statistic:.4f}"
        )


def metrics(folder, rng, pairs):
    values, sites = simulated_metrics(rng, pairs, 0.05)
    frame = pd.DataFrame(values.reshape(2 * pairs, -1)).add_prefix("metric_")
    who = {"subject": np.arange(2 * pairs) // 2, "defaced": [0, 1] * pairs, "site": sites.repeat(2)}
    frame.assign(**who).to_csv(folder / "iqms.csv", index=False)
    argv = ["evensite", "defacing-bias", "--iqms", folder / "iqms.csv", "-o", folder / "out"]
    report(f"defacing-bias, 58 metrics of {pairs} pairs, 9,999 resamples", command(argv))


def service(folder, participants):
    names = [f"sub-{number}" for number in range(participants)]
    pages = [Page(who, who, d, f"{who}.{d}", 0, "") for who in names for d in (0, 1)]
    path = folder / f"{participants}.sqlite"
    create_study(path, folder, pages, seed=1, repeats=40)
    store = RatingStore(path)
    client, link = create_app(store).test_client(), store.issue_link("ann")

    def rate():
        state = client.get(f"/{link}/state").json
        for _ in range(100):
            form = {"rating": 3, "confidence": 1, "seconds": 1}
            state = client.put(f"/{link}/items/{state['current']['id']}", json=form).json

    report(f"rate, 100 ratings stored in a study of {participants} participants", call(rate))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for size in (185, 5000):
            ratings(Path(scratch), np.random.default_rng(0), size)
            service(Path(scratch), size)
        for size in (580, 5000):
            metrics(Path(scratch), np.random.default_rng(0), size)
