"""What each harmonizer is called on the command line. Free of NumPy, so that help is quick."""

METHOD_DESCRIPTIONS = {
    "combat": "ComBat with parametric empirical Bayes",
    "combat-nonparametric": "ComBat with non-parametric empirical Bayes",
    "combat-no-eb": "ComBat without empirical Bayes: each site's own means and variances",
    "combat-mean-only": "ComBat on means alone",
    "combat-gam": "ComBat with a spline for each continuous covariate",
    "covbat": "CovBat: ComBat, then ComBat on the principal components",
    "covalign": "CovAlign: location, scale, marginal shapes and covariance",
    "site-regression": "site regression: each site's mean is subtracted",
}
METHOD_NAMES = tuple(METHOD_DESCRIPTIONS)

# Apart from the others because it needs to know which scans are of the same participant.
LONGITUDINAL = "longitudinal-combat"
