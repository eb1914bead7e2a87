"""MRIQC's and Nipype's own BOLD metrics of the files in a folder. Run it with MRIQC's Python.

It reads raw.nii, corrected.nii, mask.nii and motion.par, and writes peer.json with the metrics and
the CPU seconds that they took, imports aside. aor, aqi and gcor need programs of AFNI that
conda-forge lacks.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import nitime.algorithms  # noqa: F401 (or its import would be timed with DVARS)
import statsmodels.stats.weightstats  # noqa: F401
from mriqc.interfaces.functional import FunctionalQC
from nipype.algorithms import confounds

os.chdir(sys.argv[1])
start = time.process_time()
dummies = confounds.NonSteadyStateDetector(in_file="raw.nii").run().outputs.n_volumes_to_discard
tsnr = confounds.TSNR(in_file="corrected.nii").run().outputs
dvars = confounds.ComputeDVARS(in_file="corrected.nii", in_mask="mask.nii", save_all=True).run()
fd = confounds.FramewiseDisplacement(in_file="motion.par", parameter_source="SPM").run()
widths = subprocess.check_output(
    [sys.executable, sys.argv[2], "-input", tsnr.mean_file, "-mask", "mask.nii"]
)
measures = FunctionalQC(
    in_epi=tsnr.mean_file,
    in_hmc="corrected.nii",
    in_tsnr=tsnr.tsnr_file,
    in_mask="mask.nii",
    in_dvars=dvars.outputs.out_all,
    in_fd=fd.outputs.out_file,
    in_fwhm=[float(width) for width in widths.split()[:4]],
    direction="all",
).run()
metrics = {"dummy_trs": dummies, **measures.outputs.out_qc}
Path("peer.json").write_text(json.dumps({"metrics": metrics, "cpu": time.process_time() - start}))
