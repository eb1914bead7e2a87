"""A fitted harmonizer as JSON and plain arrays, and back. Nothing stored is ever executed."""

import dataclasses
import inspect
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evensite.methods.errors import DataError, UsageError
from evensite.methods.harmonize.base import SiteModel
from evensite.methods.harmonize.combat import ComBatModel
from evensite.methods.harmonize.covariance import CovarianceMap
from evensite.methods.harmonize.covbat import Components
from evensite.methods.harmonize.design import Design, Term
from evensite.methods.harmonize.empirical_bayes import SiteEffects
from evensite.methods.harmonize.kinds import KINDS, kind_of
from evensite.methods.harmonize.pooled_covariance import PooledCovariance
from evensite.methods.harmonize.shapes import ShapeMap
from evensite.methods.harmonize.standardization import Standardization

FORMAT_VERSION = 1
Arrays = dict[str, NDArray[Any]]

_PARTS = {
    kind.__name__: kind
    for kind in (
        *(Design, Term, Standardization, SiteEffects, Components),
        *(ShapeMap, PooledCovariance, CovarianceMap),
    )
}


def to_state(model: SiteModel) -> tuple[dict[str, Any], Arrays]:
    """The description, which is JSON, and the arrays that it refers to by name."""
    fitted = {name: value for name, value in vars(model).items() if _is_fitted_name(name)}
    if not fitted:
        raise UsageError("Only a fitted model can be saved.")
    kind = kind_of(model)
    parameters = {name: getattr(model, name) for name in inspect.signature(KINDS[kind]).parameters}
    arrays: Arrays = {}
    description = {
        "format_version": FORMAT_VERSION,
        "class": kind,
        "parameters": _encode(parameters, arrays),
        "fitted": _encode(fitted, arrays),
    }
    return description, arrays


def from_state(description: dict[str, Any], arrays: Arrays) -> ComBatModel:
    if (version := description["format_version"]) != FORMAT_VERSION:
        raise DataError(f"its format is version {version}, and this is version {FORMAT_VERSION}")
    model = KINDS[description["class"]](**_decode(description["parameters"], arrays))
    for name, value in _decode(description["fitted"], arrays).items():
        if not _is_fitted_name(name):
            raise DataError(f"{name} is not a fitted attribute")
        setattr(model, name, value)
    return model


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _encode(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"names": value.tolist()}
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if dataclasses.is_dataclass(value):
        return {"part": type(value).__name__, "fields": _encode(vars(value), arrays)}
    if isinstance(value, dict):
        return {"items": [[key, _encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, arrays: Arrays) -> Any:
    match value:
        case {"names": names}:
            return np.array(names, dtype=object)
        case {"array": name}:
            return arrays[name]
        case {"part": kind, "fields": fields}:
            return _PARTS[kind](**_decode(fields, arrays))
        case {"items": items}:
            return {key: _decode(item, arrays) for key, item in items}
        case list():
            return tuple(_decode(item, arrays) for item in value)
    return value
