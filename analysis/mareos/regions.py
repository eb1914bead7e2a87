"""Names and round adult values of FreeSurfer's measures, which make simulated tables look real.

They set units only: every learner and harmonizer gives the same result on any scale.
"""

from typing import Literal

import pandas as pd

Measure = Literal["volume", "thickness", "area"]

# Volume in mm^3.
_NUCLEI = {
    "thalamus": 7600, "caudate": 3700, "putamen": 5500, "pallidum": 1650, "hippocampus": 4200,
    "amygdala": 1600, "accumbens": 580,
}  # fmt: skip

# Desikan-Killiany regions, as a mean of the hemispheres: thickness in mm and area in mm^2.
_CORTEX = {
    "bankssts": (2.5, 1000), "caudalanteriorcingulate": (2.6, 720),
    "caudalmiddlefrontal": (2.5, 2250), "cuneus": (1.9, 1480), "entorhinal": (3.4, 390),
    "fusiform": (2.7, 3200), "inferiorparietal": (2.5, 5000), "inferiortemporal": (2.8, 3250),
    "isthmuscingulate": (2.4, 980), "lateraloccipital": (2.2, 4700),
    "lateralorbitofrontal": (2.6, 2550), "lingual": (2.0, 3050),
    "medialorbitofrontal": (2.4, 1820), "middletemporal": (2.9, 3250),
    "parahippocampal": (2.8, 700), "paracentral": (2.4, 1420), "parsopercularis": (2.6, 1530),
    "parsorbitalis": (2.7, 700), "parstriangularis": (2.5, 1400), "pericalcarine": (1.6, 1450),
    "postcentral": (2.1, 4100), "posteriorcingulate": (2.5, 1190), "precentral": (2.5, 4850),
    "precuneus": (2.4, 3850), "rostralanteriorcingulate": (2.8, 750),
    "rostralmiddlefrontal": (2.3, 5800), "superiorfrontal": (2.7, 7050),
    "superiorparietal": (2.2, 5350), "superiortemporal": (2.8, 3680), "supramarginal": (2.6, 3750),
    "frontalpole": (2.8, 240), "temporalpole": (3.7, 450), "transversetemporal": (2.4, 400),
    "insula": (3.0, 2200),
}  # fmt: skip

_RELATIVE_SD = {"volume": 0.12, "thickness": 0.06, "area": 0.15}


def typical_values(measure: Measure) -> pd.DataFrame:
    """The `mean` and `sd` of each region: 14 volumes, 34 thicknesses or 34 areas."""
    if measure == "volume":
        means = {f"{side}_{name}": float(v) for name, v in _NUCLEI.items() for side in "LR"}
    else:
        means = {name: float(values[measure == "area"]) for name, values in _CORTEX.items()}
    mean = pd.Series(means).add_suffix(f"_{measure}")
    return pd.DataFrame({"mean": mean, "sd": mean * _RELATIVE_SD[measure]})
