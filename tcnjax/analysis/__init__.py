"""Probes of what a sequence model remembers, and of where its gradients go.

They take a function of an input, `fn(x)`, or of parameters and a batch, `loss(params, batch)`, and
return xarray's labelled arrays. docs/analysis.md describes what they ask of those.
"""

from tcnjax.analysis.attribution import grad_cam, integrated_gradients, saliency
from tcnjax.analysis.curvature import hessian_eigenvalues, hessian_trace
from tcnjax.analysis.depth import activation_norms, saturation, singular_values
from tcnjax.analysis.examples import example_gradient_norms, gradient_noise
from tcnjax.analysis.lags import fields, holes, lag_sensitivity, layer_sensitivity
from tcnjax.analysis.parameters import parameter_norms

__all__ = [
    "activation_norms",
    "example_gradient_norms",
    "fields",
    "grad_cam",
    "gradient_noise",
    "hessian_eigenvalues",
    "hessian_trace",
    "holes",
    "integrated_gradients",
    "lag_sensitivity",
    "layer_sensitivity",
    "parameter_norms",
    "saliency",
    "saturation",
    "singular_values",
]
