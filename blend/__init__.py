"""Predict ratings with a stacked blend of collaborative filtering models."""
