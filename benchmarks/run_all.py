"""Run every speed benchmark, or those of the areas named: `python benchmarks/run_all.py group`."""

import os
import subprocess
import sys
from pathlib import Path

from measure import DATA, ONE_THREAD


def main(areas):
    if not DATA.is_dir():
        sys.exit(f"The benchmarks need the test data; {DATA} is absent. Set EVENSITE_TEST_DATA.")
    scripts = {path.stem[6:]: path for path in sorted(Path(__file__).parent.glob("speed_*.py"))}
    if unknown := set(areas) - set(scripts):
        sys.exit(f"There is no area {min(unknown)}; there are {', '.join(scripts)}.")
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | ONE_THREAD | {"PATH": programs}
    failed = []
    for area in areas or scripts:
        print(f"\n== {area}", flush=True)
        if subprocess.run([sys.executable, scripts[area]], env=env, check=False).returncode:
            failed.append(area)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
