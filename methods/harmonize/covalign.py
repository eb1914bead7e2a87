"""CovAlign: after location and scale, each site's covariance is carried to the pooled one."""

import numpy as np

from evensite.methods.harmonize.combat import ComBat
from evensite.methods.harmonize.design import Smooth
from evensite.methods.harmonize.scans import Floats, Scans
from evensite.methods.harmonize.subspace import principal_axes


class CovAlign(ComBat):
    """Aligns the sites' covariances on the leading components, shrunk by their sampling noise."""

    def __init__(self, *, reference_site: str | int | None = None, smooth: Smooth = ()) -> None:
        super().__init__(reference_site=reference_site, smooth=smooth)

    def _fit(self, scans: Scans) -> None:
        super()._fit(scans)
        residuals = np.nan_to_num(self._residuals(super()._transform(scans), scans))
        variances, axes = principal_axes(residuals)
        self.axes_, self.sd_ = axes[:, :100], np.sqrt(variances[:100])
        self.maps_: tuple[Floats, ...] = ()
        self._add_maps(scans)

    def _adapt(self, scans: Scans, first_new: int) -> None:
        super()._adapt(scans, first_new)
        self._add_maps(scans.from_site(first_new))

    def _add_maps(self, scans: Scans) -> None:
        residuals = np.nan_to_num(self._residuals(super()._transform(scans), scans))
        for _, rows in scans.by_site():
            white = residuals[rows] @ self.axes_ / self.sd_
            identity = np.eye(white.shape[1])
            excess = white.T @ white / len(rows) - identity
            noise = (len(identity) ** 2 + len(identity)) / len(rows)
            kept = 0.9 * max(0, 1 - noise / max((excess**2).sum(), noise, 1))
            values, vectors = np.linalg.eigh(identity + kept * excess)
            self.maps_ += ((vectors / np.sqrt(values)) @ vectors.T - identity,)

    def _transform(self, scans: Scans) -> Floats:
        harmonized = super()._transform(scans)
        residuals = np.nan_to_num(self._residuals(harmonized, scans))
        for site, rows in scans.by_site():
            white = residuals[rows] @ self.axes_ / self.sd_
            residuals[rows] += (white @ self.maps_[site] * self.sd_) @ self.axes_.T
        return self._with_residuals(harmonized, scans, residuals)
