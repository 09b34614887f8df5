"""Recipes, folds and jobs: from a table of ratings to an `Artifact`."""
