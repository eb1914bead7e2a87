"""Run every speed benchmark, or those of the areas named: `python benchmarks/run_all.py group`."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from measure import DATA, IMAGE, MRIQC, ONE_THREAD, SEED, command, report


def main(areas):
    if not DATA.is_dir():
        sys.exit(f"The benchmarks need the test data; {DATA} is absent. Set EVENSITE_TEST_DATA.")
    scripts = {path.stem[6:]: path for path in sorted(Path(__file__).parent.glob("speed_*.py"))}
    if unknown := set(areas) - set(scripts):
        sys.exit(f"There is no area {min(unknown)}; there are {', '.join(scripts)}.")
    print(f"Simulated inputs are drawn with EVENSITE_BENCH_SEED={SEED}.")
    for present, absence in (
        (IMAGE, "the container; set EVENSITE_TEST_IMAGE"),
        (MRIQC, "MRIQC; set EVENSITE_MRIQC"),
        (shutil.which("Rscript"), "the peers in R; put Rscript on PATH"),
    ):
        if not present:
            print(f"Not timed: {absence}.")
    precompile = [sys.executable, "-m", "evensite.bids_app.precompile"]
    report("Compiling any kernels that are not cached yet", command(precompile))
    env, failed = os.environ | ONE_THREAD | {"EVENSITE_BENCH_SEED": str(SEED)}, []
    start = time.monotonic()
    for area in areas or scripts:
        print(f"\n== {area}", flush=True)
        if subprocess.run([sys.executable, scripts[area]], env=env, check=False).returncode:
            failed.append(area)
    print(f"\nThat took {(time.monotonic() - start) / 60:.0f} minutes.")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
