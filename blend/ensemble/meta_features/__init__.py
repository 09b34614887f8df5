"""Meta-features: what tells a stacker which model to trust on a row."""

from blend.ensemble.meta_features.model import MetaFeatures

__all__ = ["MetaFeatures"]
