"""Heads turn a body's features into a prediction, with its loss, metrics and sampler."""

from tcnjax.heads.base import Head, Prediction, Sampling
from tcnjax.heads.bernoulli import Bernoulli
from tcnjax.heads.binned import Binned
from tcnjax.heads.categorical import Categorical
from tcnjax.heads.distribution import Distribution
from tcnjax.heads.location_scale import Gaussian, StudentT
from tcnjax.heads.logistic import LogisticMixture, MuLawMixture
from tcnjax.heads.mixture import GaussianMixture
from tcnjax.heads.negative_binomial import NegativeBinomial
from tcnjax.heads.quantiles import Quantiles
from tcnjax.heads.regression import AbsoluteError, SquaredError

KINDS: dict[str, type] = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "quantiles": Quantiles,
    "categorical": Categorical,
    "bernoulli": Bernoulli,
    "binned": Binned,
    "gaussian": Gaussian,
    "student_t": StudentT,
    "negative_binomial": NegativeBinomial,
    "gaussian_mixture": GaussianMixture,
    "logistic_mixture": LogisticMixture,
    "mu_law_mixture": MuLawMixture,
}

__all__ = [
    "AbsoluteError",
    "Bernoulli",
    "Binned",
    "Categorical",
    "Distribution",
    "Gaussian",
    "GaussianMixture",
    "Head",
    "LogisticMixture",
    "MuLawMixture",
    "NegativeBinomial",
    "Prediction",
    "Quantiles",
    "Sampling",
    "SquaredError",
    "StudentT",
]
