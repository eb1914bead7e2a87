"""What each kind of step is called where users see it."""

_NAMES = {
    "anatomy": "Anatomical fit",
    "face": "Face mask",
    "deface": "Defacing",
    "copy": "Copy for sharing",
    "share": "Tables and sidecars for sharing",
    "quality": "Quality metrics",
    "motion": "Motion correction",
    "series": "Region time series",
    "matrices": "Connectivity matrices",
}


def step_name(kind: str, variant: str = "") -> str:
    name = _NAMES.get(kind, kind.replace("_", " ").replace("-", " ").capitalize())
    return f"{name} ({variant})" if variant else name
