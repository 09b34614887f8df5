"""Measuring blends on ratings that they were not trained on."""
