"""The site models by the names that they are stored under, and that the command line gives them."""

from typing import Any

from evensite.methods.errors import UsageError
from evensite.methods.harmonize.base import SiteModel
from evensite.methods.harmonize.combat import ComBatModel, SiteRegressionModel
from evensite.methods.harmonize.covalign import CovAlignModel
from evensite.methods.harmonize.covbat import CovBatModel
from evensite.methods.harmonize.longitudinal import LongitudinalComBatModel
from evensite.methods.harmonizer_names import LONGITUDINAL

KINDS: dict[str, type[ComBatModel]] = {
    "ComBat": ComBatModel,
    "SiteRegression": SiteRegressionModel,
    "CovBat": CovBatModel,
    "CovAlign": CovAlignModel,
    "LongitudinalComBat": LongitudinalComBatModel,
}

# Each method's kind, and the options that make it that method.
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "combat": ("ComBat", {}),
    "combat-nonparametric": ("ComBat", {"parametric": False}),
    "combat-no-eb": ("ComBat", {"empirical_bayes": False}),
    "combat-mean-only": ("ComBat", {"mean_only": True}),
    "combat-gam": ("ComBat", {"smooth": "auto"}),
    "covbat": ("CovBat", {}),
    "covalign": ("CovAlign", {}),
    "site-regression": ("SiteRegression", {}),
    LONGITUDINAL: ("LongitudinalComBat", {}),
}


def new_model(method: str, **options: Any) -> ComBatModel:
    """An unfitted model. Every method takes `reference_site` and `smooth`."""
    kind, own = VARIANTS[method]
    return KINDS[kind](**own | options)


def kind_of(model: SiteModel) -> str:
    """A user's subclass has no kind: stored under its parent's, it would lose what it adds."""
    if type(model).__module__.rpartition(".")[0] != __package__:
        raise UsageError(f"Only a fitted {', '.join(KINDS)} can be saved.")
    return type(model).__name__.removesuffix("Model")
