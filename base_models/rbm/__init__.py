"""The conditional restricted Boltzmann machine."""

from base_models.rbm.model import RBM

__all__ = ["RBM"]
