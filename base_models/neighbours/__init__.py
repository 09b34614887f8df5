"""Nearest-neighbour models, and the similarities that they share."""
